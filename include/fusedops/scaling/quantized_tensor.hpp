// The memory of a quantized tensor, and its checks.
#pragma once

#include <cfloat>

#include "../device/code_access.hpp"
#include "layouts.hpp"

FUSEDOPS_BEGIN_NAMESPACE
// Not hidden: the public view derives from it.
namespace detail {

template <class T, class Mode>
struct quantized_tensor {
  using mode = facts_of_mode<Mode>;
  using code_type = std::remove_const_t<T>;
  using value_type = code_type;  ///< so that an op that gets one as an input can say so
  using scale_type = typename Mode::scale_type;
  using stored_scale = std::conditional_t<std::is_const_v<T>, const scale_type, scale_type>;

  matrix_view<T> data;
  matrix_view<stored_scale> scales;  ///< one row, if they were given as a vector
  bool scales_are_matrix;
  scale_grid grid;
  typename Mode::options options;
  const float* known_amax;  ///< of the tensor, or for `row_scaled` of each row

  FUSEDOPS_HOST_DEVICE extents shape() const { return {data.rows, data.cols}; }

  /// Where the tensor's amax is, for the modes that have one.
  FUSEDOPS_HOST_DEVICE const float* tensor_amax() const { return known_amax != nullptr ? known_amax : options.amax; }

  FUSEDOPS_HOST_DEVICE bool copies_amax() const { return options.amax != nullptr && options.amax != known_amax; }

  void declare_read(operands& call, const char* name) const {
    operand_access::gathers(call, name, matrix_view<const std::uint8_t>(checked_bytes(call, name, data)));
    check_scales(call, name);
    operand_access::indexes(call, "scales", matrix_view<const scale_type>(scales));
    if constexpr (mode::kind == mode_kind::nvfp4) call.reads_elements("amax", vector(tensor_amax(), 1));
  }

  void declare_written(operands& call, const char* name, bool is_amax_known) const {
    call.writes(name, checked_bytes(call, name, data));
    check_scales(call, name);
    operand_access::indexes(call, "scales", scales, scale_result());
    if constexpr (mode::kind == mode_kind::delayed) {
      call.reads_elements("multiplier", vector(options.multiplier, 1));
    } else if constexpr (mode::kind == mode_kind::mx) {
      call.require(options.rule <= e8m0_rule::nearest, "rule is %d, not round_up, floor or nearest",
                   static_cast<int>(options.rule));
    } else if constexpr (mode::kind != mode_kind::nvfp4) {
      call.require(options.min_amax >= 0 && options.min_amax <= FLT_MAX, "min_amax is %g, it must be in [0, %g]",
                   static_cast<double>(options.min_amax), static_cast<double>(FLT_MAX));
    }
    if constexpr (mode::has_tensor_amax || mode::kind == mode_kind::delayed) {
      if (is_amax_known) {
        call.reads_elements("amax", vector(known_amax, 1));
        if (copies_amax()) operand_access::indexes(call, "amax", matrix(options.amax, 1, 1), address_of(known_amax));
      } else if (options.amax != nullptr || mode::kind == mode_kind::nvfp4) {
        operand_access::indexes(call, "amax", matrix(options.amax, 1, 1),
                                is_rotated() ? 0 : operand_access::amax_result);
      }
    }
  }

  FUSEDOPS_HOST_DEVICE bool is_rotated() const {
    if constexpr (mode::kind == mode_kind::nvfp4) return options.hadamard;
    return false;
  }

 private:
  void check_scales(operands& call, const char* name) const {
    const scale_grid now = lay_out_scales<Mode, scale_layout::plain>(shape());
    call.require(
        now.lines == grid.lines && now.blocks == grid.blocks,
        "%s is now %lld x %lld, which is not the shape that its scales were laid out for; call quantized again", name,
        data.rows, data.cols);
    if (scales_are_matrix) {
      call.require(scales.rows == grid.lines && scales.cols == grid.blocks,
                   "scales is %lld x %lld, %s is %lld x %lld and needs %lld x %lld", scales.rows, scales.cols, name,
                   data.rows, data.cols, grid.lines, grid.blocks);
    } else {
      call.require(scales.cols == grid.count(), "scales has %lld elements, %s is %lld x %lld and needs %lld",
                   scales.cols, name, data.rows, data.cols, grid.count());
    }
  }

  /// All that a per-tensor scale follows from, so that two outputs share one only if both would write the same.
  [[nodiscard]] std::uint64_t scale_result() const {
    constexpr std::uint64_t format = format_of<code_type>::largest;
    if constexpr (mode::kind == mode_kind::delayed) {
      return address_of(options.multiplier);
    } else if constexpr (mode::kind == mode_kind::tensor) {
      const std::uint64_t rule = (format + (options.power_of_two ? 1 : 0)) << 32 | bits_in(options.min_amax);
      return (rule * 0x9E3779B97F4A7C15U) ^ address_of(known_amax);
    } else {
      return 0;
    }
  }
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
