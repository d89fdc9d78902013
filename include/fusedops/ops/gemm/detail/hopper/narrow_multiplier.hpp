// A warpgroup's products of FP8 factors: every other 64 of the tile's rows, by all of its columns.
//
// A step is one slice. Each 64 rows go through sums of their own, for which there are just enough registers, and the
// other warpgroup's products run while those are scaled and added.
//
// Here the rows are the first side of `wgmma`, where a lane has only two lines. It would need 32 scales for the second
// side, and these products use nearly all the bandwidth of shared memory by themselves.
#pragma once

#include "narrow_storer.hpp"

#if defined(FUSEDOPS_BACKEND_CUDA)
FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

template <class Product>
class narrow_multiplier {
 public:
  using block_type = hopper_block<Product>;

  FUSEDOPS_DEVICE narrow_multiplier(const block_type& block, multiplying_seat seat)
      : block_(block), ring_(block.ring()), seat_(seat) {}

  FUSEDOPS_DEVICE void run() {
    const narrow_storer<Product> storer(block_, seat_);
    for (product_tile tile = block_.await_tile(ring_); tile.rows != 0; tile = block_.await_tile(ring_)) {
      float sums[block_type::sums_per_thread] = {};
      if (!tile.has_depth()) ring_.release_and_advance();
      FUSEDOPS_NO_UNROLL
      for (int depth = block_type::first_depth(tile); depth < tile.depth_end; depth += slice_depth) {
        ring_.await_filled();
        clear_other_groups(tile.depth_begin - depth, tile.depth_end - depth);
        FUSEDOPS_UNROLL
        for (int half = 0; half < 2; ++half) {
          const int top = block_type::narrow_top_row(seat_.group, half);
          if (top < tile.rows) add_slice(top, depth + slice_depth >= tile.depth_end, sums + half * half_sums);
        }
        ring_.release_and_advance();
      }
      storer.store(tile, sums);
    }
    storer.finish();
  }

 private:
  static constexpr int half_sums = block_type::sums_per_thread / 2;
  static constexpr scaling_time scaling = Product::scaling;

  FUSEDOPS_DEVICE void add_slice(int top, [[maybe_unused]] bool is_last, float* sums) {
    const panel_factor<typename block_type::a_type, true> rows{block_.row_panel(ring_.stage(), top / panel_rows)};
    const panel_factor<typename block_type::b_type, true> cols{block_.col_panel(ring_.stage(), 0)};
    pin_sums<half_sums>(partial_);
    begin_products();
    FUSEDOPS_UNROLL
    for (int part = 0; part < rows.parts; ++part) {
      warpgroup_product<block_type::cols>::start(rows, cols, part, part > 0, partial_);
    }
    commit_products();
    const float_pair of_rows = row_scales(top);
    await_products<0>();
    pin_sums<half_sums>(partial_);
    if constexpr (scaling == scaling_time::per_slice || scaling == scaling_time::per_slice_same_cols) {
      each_scale(of_rows, [&](int i, float scale) { sums[i] = multiply_add(partial_[i], scale, sums[i]); });
    } else {
      FUSEDOPS_UNROLL
      for (int i = 0; i < half_sums; ++i) sums[i] += partial_[i];
      if (scaling == scaling_time::per_line && is_last)
        each_scale(of_rows, [&](int i, float scale) { sums[i] *= scale; });
    }
  }

  /// Times the columns' scale, if they share one.
  FUSEDOPS_DEVICE float_pair row_scales([[maybe_unused]] int top) const {
    if constexpr (Product::has_staged_scales) {
      const int place = block_.row_scales(ring_.stage()) + 4 * (top + seat_.first_line());
      const bool is_same = scaling == scaling_time::per_slice_same_cols;
      const float of_cols = is_same ? *at_place<float>(block_.col_scales(ring_.stage())) : 1;
      return {*at_place<float>(place) * of_cols, *at_place<float>(place + 4 * 8) * of_cols};
    } else {
      return {};
    }
  }

  template <class Use>
  FUSEDOPS_DEVICE void each_scale(float_pair of_rows, Use use) const {
    FUSEDOPS_UNROLL
    for (int first = 0; first < half_sums; first += 4) {
      float_pair of_cols{1, 1};
      if constexpr (scaling != scaling_time::per_slice_same_cols) {
        const int place = block_.col_scales(ring_.stage()) + 4 * (2 * first + seat_.second_line());
        of_cols = bit_cast<float_pair>(load_words<2>(at_place<words<2>>(place)));
      }
      FUSEDOPS_UNROLL
      for (int i = 0; i < 4; ++i) {
        use(first + i, (i < 2 ? of_rows.low : of_rows.high) * (i % 2 == 0 ? of_cols.low : of_cols.high));
      }
    }
  }

  /// The copy engine cannot clip within a row, so a slice that a group shares arrives whole. Both factors are cleared
  /// outside [begin, end), as either may hold NaN there.
  FUSEDOPS_DEVICE void clear_other_groups(int begin, int end) const {
    if (block_.work.schedule.axis != grouping::depth || (begin <= 0 && end >= slice_depth)) return;
    constexpr int threads = block_type::multiplying_groups * warpgroup_threads;
    const int thread = seat_.group * warpgroup_threads + 32 * seat_.warp + seat_.lane();
    const int first = 16 * ((thread ^ thread / 8) % 8);
    const auto bytes_below = [](int count) { return count >= 4 ? ~0U : (1U << (8 * larger(count, 0))) - 1; };
    if (first < begin || first + 16 > end) {
      FUSEDOPS_NO_UNROLL
      for (int offset = 16 * thread; offset < block_type::stage_bytes; offset += 16 * threads) {
        auto* slot = at_place<words<4>>(block_.row_panel(ring_.stage(), 0) + offset);
        words<4> codes = load_words<4>(slot);
        FUSEDOPS_UNROLL
        for (int i = 0; i < 4; ++i)
          codes.word[i] &= bytes_below(end - first - 4 * i) & ~bytes_below(begin - first - 4 * i);
        store_words(slot, codes);
      }
    }
    fence_for_engines();
    sync_some<threads>(block_type::both_groups_barrier);
  }

  const block_type& block_;
  stage_ring ring_;
  multiplying_seat seat_;
  float partial_[half_sums] = {};
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
#endif
