// A product with few tiles and a long depth is cut along the depth, so that every multiprocessor has a tile. Each part
// leaves its sums in the workspace, and a second kernel adds them in order.
#pragma once

#include "../../../arch/call.hpp"
#include "../../../scaling/layouts.hpp"
#include "epilogue.hpp"
#include "factor.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

struct depth_split {
  index_t parts = 1;
  index_t part_depth = 0;
  matrix_view<float> sums = {};  ///< of one part below another, in whole strips
};

/// It depends on the device but not on the cap, so that the cap changes no result.
inline depth_split claim_depth_split(workspace_claims& claims, const device_facts& facts, extents result,
                                     index_t depth) {
  constexpr index_t least_part_depth = 512;  // below which storing a part's sums costs as much as computing them
  if (!is_possible(result) || result.rows == 0 || result.cols == 0) return {};
  const index_t tiles = ceil_div(result.rows, 256) * ceil_div(result.cols, 128);
  const index_t most_parts = smaller(facts.multiprocessors / tiles, depth / least_part_depth);
  if (most_parts < 2) return {};
  const index_t part_depth = round_up(ceil_div(depth, most_parts), slice_depth);
  const index_t parts = ceil_div(depth, part_depth);
  const index_t stride = round_up(result.cols, float_strip::cols);
  return {parts, part_depth, matrix(claims.take<float>(parts * result.rows * stride), parts * result.rows, stride)};
}

/// A thread has four columns.
template <class Out>
struct add_parts_kernel {
  static constexpr int max_threads = 128;
  depth_split split;
  matrix_view<Out> c;
  bool accumulate;

  [[nodiscard]] launch_shape shape() const {
    return {ceil_div(c.rows * split.sums.stride, 4 * max_threads), max_threads};
  }

  FUSEDOPS_DEVICE void operator()(index_t block) const {
    const auto first = static_cast<std::uint32_t>(4 * (block * max_threads + device::thread_index()));
    const index_t row = first / static_cast<std::uint32_t>(split.sums.stride);
    const index_t col = first - row * split.sums.stride;
    if (row >= c.rows) return;
    floats<4> total{};
    const float* next = split.sums.data + first;
    for (int part = 0; part < static_cast<int>(split.parts); ++part, next += c.rows * split.sums.stride) {
      const floats<4> sums = to_floats(load_aligned<pack<float, 4>>(next));
      FUSEDOPS_UNROLL
      for (int i = 0; i < 4; ++i) total[i] += sums[i];
    }
    Out* to = c.data + row * c.stride + col;
    FUSEDOPS_UNROLL
    for (int i = 0; i < 4; ++i) {
      if (col + i < c.cols) to[i] = Out(accumulate ? total[i] + static_cast<float>(to[i]) : total[i]);
    }
  }
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
