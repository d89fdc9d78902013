// From what the caller passes as a factor (a matrix, a quantized tensor, `transposed` or `both`) to the memory to read.
#pragma once

#include "../../../arch/call.hpp"
#include "../../../scaling/quantized.hpp"
#include "factor.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// Kernels count rows, columns and depths in an int, and round them up to whole tiles.
inline constexpr index_t extent_limit = (index_t{1} << 31) - 1024;

/// How the groups' matrices lie in a factor.
enum class stacking : std::uint8_t { none, lines, depth };

template <class T, class Mode, bool AlongDepth>
struct factor_argument {
  using value_type = T;
  using mode = Mode;
  using facts = facts_of_mode<Mode>;
  using kernel_type = factor<T, AlongDepth>;
  static constexpr bool along_depth = AlongDepth;
  static constexpr bool is_quantized = !std::is_same_v<Mode, unscaled>;

  const char* name;
  bool depth_is_cols;  ///< in the matrix that the caller means
  matrix_view<const T> view;
  std::conditional_t<is_quantized, quantized_tensor<const T, Mode>, none_t> tensor;

  [[nodiscard]] index_t lines() const { return AlongDepth ? view.rows : view.cols; }
  [[nodiscard]] index_t depth() const { return AlongDepth ? view.cols : view.rows; }
  [[nodiscard]] extents shape() const { return depth_is_cols ? extents{lines(), depth()} : extents{depth(), lines()}; }

  void declare(call_checks& op) const {
    if constexpr (is_quantized) {
      tensor.declare_read(op, name);
    } else {
      operand_access::indexes(op, name, view);
    }
    op.require(view.rows < extent_limit && view.cols < extent_limit,
               "%s is %lld x %lld, and an extent must be less than %lld", name, shape().rows, shape().cols,
               extent_limit);
  }

  /// `extent` is that of one group's matrix along the stacked axis.
  void require_whole_blocks(call_checks& op, stacking axis, index_t extent) const {
    const bool has_blocks = axis == stacking::lines ? facts::rows > 1 : axis == stacking::depth && facts::has_blocks;
    op.require(!has_blocks || extent % slice_depth == 0,
               "a block of scales would span two matrices of %s, which are %lld apart; that must be a multiple of %d",
               name, extent, slice_depth);
  }

  [[nodiscard]] kernel_type for_kernel(stacking axis = stacking::none, index_t extent = 0) const {
    const index_t step = axis == stacking::none ? 0 : ((axis == stacking::lines) == AlongDepth ? view.stride : 1);
    const auto offsets = static_cast<std::uintptr_t>((view.stride | step * extent) * bytes_of<T>);
    kernel_type result{view.data, view.stride, step * extent, (address_of(view.data) | offsets) % 16 == 0, {}};
    if constexpr (is_quantized) {
      result.scales = {tensor.scales.data,
                       facts::rows == 0 ? 0 : tensor.grid.line_step,
                       facts::has_blocks ? tensor.grid.block_step : 0,
                       ceil_log2(facts::rows),
                       static_cast<int>(axis == stacking::lines ? extent : 0),
                       static_cast<int>(axis == stacking::depth ? extent / slice_depth : 0)};
    }
    return result;
  }
};

/// `DepthIsCols` says which axis of the argument is summed over. Members, so that they can call each other.
template <bool DepthIsCols>
struct factor_from {
  template <class Other>
  static auto of(const Other& /*other*/) {
    static_assert(sizeof(Other) == 0,
                  "fusedops: a factor must be a matrix, a quantized tensor, or `transposed` or `both` of those");
    return of(matrix_view<const bf16>{});
  }
  template <class T>
  static auto of(const matrix_view<T>& view) {
    return factor_argument<std::remove_const_t<T>, unscaled, DepthIsCols>{nullptr, false, view, {}};
  }
  template <class T>
  static auto of(const matrix_output<T>& output) {
    return of(output.view);
  }
  template <class T, class Mode, bool Stochastic, bool AmaxKnown>
  static auto of(const quantizing_output<T, Mode, Stochastic, AmaxKnown>& q) {
    return factor_argument<std::remove_const_t<T>, Mode, DepthIsCols>{
        nullptr, false, q.data, {q.data, q.scales, q.scales_are_matrix, q.grid, q.options, q.known_amax}};
  }
  template <class Inner>
  static auto of(const transposed_output<Inner>& transpose) {
    return factor_from<!DepthIsCols>::of(transpose.inner);
  }
  template <class Inner>
  static auto of(const read_only_transpose<Inner>& transpose) {
    return factor_from<!DepthIsCols>::of(transpose.inner);
  }
  template <class First>
  static auto of(const both_outputs<First, amax_output>& measured) {
    return of(measured.first);
  }

  template <class Inner, class T>
  static auto of(const summed_output<Inner, T>& summed) {
    return of(summed.inner);
  }

  /// The first copy, unless only the second is FP8 that this product can read.
  template <class First, class Second>
  static auto of(const both_outputs<First, Second>& copies) {
    using first = decltype(of(copies.first));
    using second = decltype(of(copies.second));
    if constexpr (second::is_quantized && second::along_depth && !(first::is_quantized && first::along_depth)) {
      return of(copies.second);
    } else {
      return of(copies.first);
    }
  }
};

template <bool DepthIsCols, class Argument>
auto as_factor(const char* name, const Argument& argument) {
  auto result = factor_from<DepthIsCols>::of(argument);
  result.name = name;
  result.depth_is_cols = DepthIsCols;
  return result;
}

/// A factor whose columns are summed over.
template <class Argument>
auto summed_across(const char* name, const Argument& argument) {
  return as_factor<true>(name, argument);
}

template <class Argument>
auto summed_down(const char* name, const Argument& argument) {
  return as_factor<false>(name, argument);
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
