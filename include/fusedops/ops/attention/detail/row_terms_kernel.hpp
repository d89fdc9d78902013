// What backward needs of each query: delta = <dout, out> - dlse, and the offset that turns scores into probabilities.
//
// A block has 32 padded rows of four neighbouring heads. Eight lanes share a row, and read 128 bytes of each head at a
// time.
#pragma once

#include "../../../arch/call.hpp"
#include "../../../device/pack_access.hpp"
#include "score_gradients.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

template <class T>
struct attention_row_terms_kernel {
  static constexpr int max_threads = 256;
  static constexpr int min_blocks = 3;  ///< which leaves registers for all eight loads at once

  heads_view<const T> dout, out;
  query_values<const float> lse, dlse;
  query_values<float> offsets, deltas;
  sequence_axis queries;
  int heads;
  bool is_aligned;
  bool is_plain;
  std::uint32_t* counters;  ///< to be zeroed
  index_t counter_count;
  divisor by_head_groups{static_cast<std::uint32_t>(larger(head_groups(), 1))};
  divisor by_row_groups{static_cast<std::uint32_t>(larger(row_groups(), 1))};

  [[nodiscard]] launch_shape shape() const { return {blocks(), max_threads}; }

  FUSEDOPS_DEVICE void operator()(index_t block) const {
    const int thread = device::thread_index();
    FUSEDOPS_NO_UNROLL
    for (index_t i = block * max_threads + thread; i < counter_count; i += blocks() * max_threads) counters[i] = 0;

    const std::uint32_t row_group = by_head_groups.quotient(static_cast<std::uint32_t>(block));
    const int first_head = static_cast<int>(by_head_groups.remainder(static_cast<std::uint32_t>(block))) * block_heads;
    const auto sample = static_cast<int>(by_row_groups.quotient(row_group));
    const int first_row = static_cast<int>(by_row_groups.remainder(row_group)) * block_rows;
    const sequence_tile tile = queries.tile_at(sample, first_row);
    const sequence_span span = queries.span(tile.sequence);
    const int row = thread / row_lanes;
    const int lane = thread % row_lanes;
    const int token = span.start + tile.first + row;
    const int live_heads = tile.first + row < span.length ? smaller(heads - first_head, block_heads) : 0;

    // A row's first lanes finish one head each.
    const int head = first_head + lane;
    const float own_lse = lane < live_heads ? lse.of(sample, head, heads)[token] : -infinity();
    const float own_dlse = lane < live_heads && dlse.data != nullptr ? dlse.of(sample, head, heads)[token] : 0;
    floats<block_heads> sums{};
    if (live_heads > 0) {
      const T* a = dout.at(sample, token, first_head);
      const T* b = out.at(sample, token, first_head);
      sums = is_aligned ? products<true>(a, b, lane, live_heads) : products<false>(a, b, lane, live_heads);
    }
    float own_sum = 0;
    FUSEDOPS_UNROLL
    for (int i = 0; i < block_heads; ++i) {
      FUSEDOPS_UNROLL
      for (int distance = 1; distance < row_lanes; distance *= 2) sums[i] += shuffle_across(sums[i], distance);
      own_sum = lane == i ? sums[i] : own_sum;
    }
    if (lane >= block_heads || head >= heads) return;
    offsets.of(sample, head, heads)[first_row + row] =
        is_plain ? probability_offset<true>(own_lse) : probability_offset<false>(own_lse);
    deltas.of(sample, head, heads)[first_row + row] = own_lse == -infinity() ? 0 : own_sum - own_dlse;
  }

 private:
  static constexpr int row_lanes = 8;
  static constexpr int block_rows = max_threads / row_lanes;
  static constexpr int block_heads = 4;
  using chunk = pack<T, 8>;

  FUSEDOPS_HOST_DEVICE int head_groups() const { return ceil_div(heads, block_heads); }
  FUSEDOPS_HOST_DEVICE int row_groups() const { return queries.padded_rows() / block_rows; }
  FUSEDOPS_HOST_DEVICE index_t blocks() const { return index_t{queries.samples()} * row_groups() * head_groups(); }

  template <bool Aligned>
  FUSEDOPS_DEVICE static chunk load(const T* from) {
    return Aligned ? load_aligned<chunk>(from) : pack_from<T, 8>(8, [&](int i) { return from[i]; });
  }

  /// Heads that do not exist repeat the last one, so that no branch stands between the loads.
  template <bool Aligned>
  FUSEDOPS_DEVICE floats<block_heads> products(const T* a, const T* b, int lane, int live_heads) const {
    floats<block_heads> sums{};
    FUSEDOPS_NO_UNROLL
    for (int col = 8 * lane; col < static_cast<int>(out.shape.size); col += 8 * row_lanes) {
      chunk of_a[block_heads];
      chunk of_b[block_heads];
      FUSEDOPS_UNROLL
      for (int i = 0; i < block_heads; ++i) {
        of_a[i] = load<Aligned>(a + smaller(i, live_heads - 1) * dout.strides.head + col);
        of_b[i] = load<Aligned>(b + smaller(i, live_heads - 1) * out.strides.head + col);
      }
      FUSEDOPS_UNROLL
      for (int i = 0; i < block_heads; ++i) {
        const floats<8> x = to_floats(of_a[i]);
        const floats<8> y = to_floats(of_b[i]);
        FUSEDOPS_UNROLL
        for (int j = 0; j < 8; ++j) sums[i] = multiply_add(x[j], y[j], sums[i]);
      }
    }
    return sums;
  }
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
