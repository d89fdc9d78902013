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
      if (!tile.has_depth()) {
        ring_.release_and_advance();
      } else if (block_.work.schedule.axis == grouping::depth) {
        multiply_halves<true>(tile, sums);
      } else {
        multiply_halves<false>(tile, sums);
      }
      storer.store(tile, sums);
    }
    storer.finish();
  }

 private:
  static constexpr int half_sums = block_type::sums_per_thread / 2;
  static constexpr scaling_time scaling = Product::scaling;
  static constexpr bool reads_col_scales = scaling == scaling_time::per_slice || scaling == scaling_time::per_line;

  FUSEDOPS_DEVICE int top_row(int half) const { return block_type::narrow_top_row(seat_.group, half); }

  template <bool SharesSlices>
  FUSEDOPS_DEVICE void multiply_halves(const product_tile& tile, float* sums) {
    if (top_row(1) < tile.rows) return multiply_slices<2, SharesSlices>(tile, sums);
    multiply_slices<1, SharesSlices>(tile, sums);
  }

  /// Whatever comes between two products idles the tensor cores. So that is the additions and no branch, and all
  /// else is done while a product runs.
  template <int Halves, bool SharesSlices>
  FUSEDOPS_DEVICE void multiply_slices(const product_tile& tile, float* sums) {
    const int first_depth = block_type::first_depth(tile);
    int left = tile.depth_end - first_depth;
    if (SharesSlices) clear_other_groups(tile.depth_begin - first_depth, left);
    FUSEDOPS_NO_UNROLL
    do {
      const int stage = ring_.stage();
      left -= slice_depth;
      float_pair of_rows[Halves];
      FUSEDOPS_UNROLL
      for (int half = 0; half < Halves; ++half) {
        start_product(stage, half);
        FUSEDOPS_UNROLL
        for (int i = 0; half == 0 && i < Halves; ++i) of_rows[i] = row_scales(stage, top_row(i));
        if (half == Halves - 1) {
          ring_.advance();
          if (left > 0) ring_.await_filled();
          if (SharesSlices && left > 0) clear_other_groups(0, left);
        }
        await_products<0>();
        pin_sums<half_sums>(partial_);
        if (half == Halves - 1 && !reads_col_scales) ring_.release(stage);
        add_partial(stage, of_rows[half], sums + index_t{half} * half_sums);
      }
      FUSEDOPS_UNROLL
      for (int half = 0; scaling == scaling_time::per_line && left <= 0 && half < Halves; ++half) {
        each_scale(stage, of_rows[half], [&](int i, float scale) { sums[half * half_sums + i] *= scale; });
      }
      if (reads_col_scales) ring_.release(stage);
    } while (left > 0);
  }

  FUSEDOPS_DEVICE void start_product(int stage, int half) {
    const panel_factor<typename block_type::a_type, true> rows{block_.row_panel(stage, top_row(half) / panel_rows)};
    const panel_factor<typename block_type::b_type, true> cols{block_.col_panel(stage, 0)};
    pin_sums<half_sums>(partial_);
    begin_products();
    FUSEDOPS_UNROLL
    for (int part = 0; part < rows.parts; ++part) {
      warpgroup_product<block_type::cols>::start(rows, cols, part, part > 0, partial_);
    }
    commit_products();
  }

  FUSEDOPS_DEVICE void add_partial([[maybe_unused]] int stage, [[maybe_unused]] float_pair of_rows, float* sums) const {
    if constexpr (scaling == scaling_time::per_slice || scaling == scaling_time::per_slice_same_cols) {
      each_scale(stage, of_rows, [&](int i, float scale) { sums[i] = multiply_add(partial_[i], scale, sums[i]); });
    } else {
      FUSEDOPS_UNROLL
      for (int i = 0; i < half_sums; ++i) sums[i] += partial_[i];
    }
  }

  /// Times the columns' scale, if they share one.
  FUSEDOPS_DEVICE float_pair row_scales([[maybe_unused]] int stage, [[maybe_unused]] int top) const {
    if constexpr (Product::has_staged_scales) {
      const int place = block_.row_scales(stage) + 4 * (top + seat_.first_line());
      const bool is_same = scaling == scaling_time::per_slice_same_cols;
      const float of_cols = is_same ? *at_place<float>(block_.col_scales(stage)) : 1;
      return {*at_place<float>(place) * of_cols, *at_place<float>(place + 4 * 8) * of_cols};
    } else {
      return {};
    }
  }

  template <class Use>
  FUSEDOPS_DEVICE void each_scale([[maybe_unused]] int stage, float_pair of_rows, Use use) const {
    FUSEDOPS_UNROLL
    for (int first = 0; first < half_sums; first += 4) {
      float_pair of_cols{1, 1};
      if constexpr (reads_col_scales) {
        const int place = block_.col_scales(stage) + 4 * (2 * first + seat_.second_line());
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
    if (begin <= 0 && end >= slice_depth) return;
    constexpr int threads = block_type::multiplying_groups * warpgroup_threads;
    const int thread = seat_.group * warpgroup_threads + 32 * seat_.warp + seat_.lane();
    const int first = 16 * ((thread ^ thread / 8) % 8);
    const auto bytes_below = [](int count) { return count >= 4 ? ~0U : (1U << (8 * larger(count, 0))) - 1; };
    const int place = block_.row_panel(ring_.stage(), 0) + 16 * thread;
    if (first + 16 <= begin || first >= end) {
      FUSEDOPS_UNROLL
      for (int offset = 0; offset < block_type::stage_bytes; offset += 16 * threads) {
        store_words(at_place<words<4>>(place + offset), words<4>{});
      }
    } else if (first < begin || first + 16 > end) {
      FUSEDOPS_NO_UNROLL
      for (int offset = 0; offset < block_type::stage_bytes; offset += 16 * threads) {
        auto* slot = at_place<words<4>>(place + offset);
        words<4> codes = load_words<4>(slot);
        FUSEDOPS_UNROLL
        for (int i = 0; i < 4; ++i) {
          codes.word[i] &= bytes_below(end - first - 4 * i) & ~bytes_below(begin - first - 4 * i);
        }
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
