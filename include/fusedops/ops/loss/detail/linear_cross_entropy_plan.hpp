// The height of linear_cross_entropy's chunks, and what its workspace holds.
#pragma once

#include "cross_entropy_calls.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// Each chunk reads and writes all of the weight gradient's floats, which Hopper's arithmetic hides from about 1000
/// rows on. And dx is not split along its sum, so a narrow dx needs more rows before it has a tile for each of
/// some 128 multiprocessors. The rows are shared out evenly, because a short last chunk has both faults.
inline index_t default_chunk_rows(index_t rows, index_t width) {
  constexpr index_t tile_rows = 256;
  const index_t tiles_across = larger<index_t>(ceil_div(width, 128), 1);
  const index_t most_rows = clamped<index_t>(128 / tiles_across, 8, 32) * tile_rows;
  const index_t chunks = larger<index_t>(ceil_div(rows, most_rows), 1);
  return round_up(ceil_div(rows, chunks), tile_rows);
}

/// `T` is the logits' dtype. `DX` and `DWeight` are matrix views or `none_t`.
template <class T, class DX, class DWeight>
struct linear_cross_entropy_plan : cross_entropy_plan {
  static constexpr bool has_dx = !std::is_same_v<DX, none_t>;
  static constexpr bool has_dweight = !std::is_same_v<DWeight, none_t>;
  static constexpr bool has_gradient = has_dx || has_dweight;
  static constexpr bool rounds_dweight = has_dweight && !std::is_same_v<DWeight, matrix_view<float>>;

  index_t chunk_rows;
  index_t logit_stride;
  index_t sum_stride;
  std::size_t logits = 0;
  std::size_t gradient_factor = 0;
  std::size_t dweight_sums = 0;

  linear_cross_entropy_plan(index_t rows, extents weight, const linear_cross_entropy_options& options)
      : cross_entropy_plan(in_range(rows), options.loss.reduction, true),
        chunk_rows(smaller(in_range(rows), options.chunk_rows > 0
                                               ? options.chunk_rows
                                               : default_chunk_rows(in_range(rows), in_range(weight.cols)))),
        logit_stride(in_cache_lines<T>(in_range(weight.rows))),
        sum_stride(in_cache_lines<float>(in_range(weight.cols))) {
    logits = workspace.add<T>(chunk_rows * logit_stride);
    if (has_gradient) gradient_factor = workspace.add<float>(1);
    if (rounds_dweight) dweight_sums = workspace.add<float>(in_range(weight.rows) * sum_stride);
  }

 private:
  /// The size query sees extents that the op would refuse.
  static index_t in_range(index_t extent) { return clamped<index_t>(extent, 0, index_t{1} << 31); }

  template <class Element>
  static index_t in_cache_lines(index_t cols) {
    return round_up(cols, 128 / bytes_of<Element>);
  }
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
