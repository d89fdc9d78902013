// Transposes a matrix bit for bit. A block moves a tile through its registers and shared memory.
#pragma once

#include "../../device/code_access.hpp"
#include "../../device/tiles/tile_kernel.hpp"

FUSEDOPS_BEGIN_NAMESPACE

namespace FUSEDOPS_DETAIL {

/// `T` is e2m1, or an unsigned integer that stands for all types of its size.
template <class T>
struct transpose_tiles {
  static constexpr output_needs needs{output_needs::whole_tile | output_needs::mirrored_tile |
                                      output_needs::mirrored_packs};
  static constexpr int min_blocks = sizeof(T) < 4 ? 3 : 2;
  matrix_view<const T> x;
  matrix_view<T> y;

  template <class Place>
  FUSEDOPS_DEVICE void operator()(const Place& place) const {
    const auto load = [&](const auto& at) {
      if constexpr (sizeof(T) == 1) {
        return load_codes(x, at);
      } else {
        return load_pack(x, at);
      }
    };
    const auto values = place.read(load, as_loaded{});
    place.mirrored().each_line(mirrored(values), [&](const auto& at, const auto& line) {
      if constexpr (sizeof(T) == 1) {
        store_codes(y, at, line);
      } else {
        store_pack(y, at, line);
      }
    });
  }

  /// Of `y`.
  void declare(operands& call, const char* name) const { call.writes(name, addressable(call, name, y)); }

  template <class U>
  static auto addressable([[maybe_unused]] operands& call, [[maybe_unused]] const char* name, matrix_view<U> view) {
    if constexpr (sizeof(T) == 1) {
      return checked_bytes(call, name, view);
    } else {
      return view;
    }
  }
};

}  // namespace detail

/// y[c][r] = x[r][c], for elements of 1, 2 or 4 bytes, or e2m1.
///
/// Fails, and writes nothing, on mismatched shapes, null or foreign pointers, or any overlap.
template <class Arch, class X, class Y>
FUSEDOPS_HIDDEN status transpose(const basic_context<Arch>& ctx, matrix_view<X> x, matrix_view<Y> y) {
  constexpr bool is_valid = std::is_same_v<std::remove_const_t<X>, Y> && (sizeof(Y) <= 2 || sizeof(Y) == 4);
  static_assert(is_valid,
                "fusedops: transpose takes two matrices of one dtype, of 1, 2 or 4 bytes; the second not const");
  if constexpr (is_valid) {
    using bits = std::conditional_t<std::is_same_v<Y, e2m1>, e2m1, detail::bits_of<Y>>;
    const detail::transpose_tiles<bits> formula{{reinterpret_cast<const bits*>(x.data), x.rows, x.cols, x.stride},
                                                {reinterpret_cast<bits*>(y.data), y.rows, y.cols, y.stride}};
    detail::call op(ctx, "transpose", detail::cell_cols);
    op.reads("x", formula.addressable(op, "x", formula.x));
    op.same_shape("y", detail::shape_of(y), "the transpose of x", {x.cols, x.rows});
    detail::operand_access::declare_mirrored(op, "y", formula);
    detail::launch_tiles<any_width>(op, detail::shape_of(x), formula);
    return op.result();
  } else {
    return {};
  }
}

FUSEDOPS_END_NAMESPACE
