// A warpgroup's products: 64 of the tile's columns by all of its rows.
//
// `wgmma` has 64 lines on its first side and any number on its second. The rows go second, so the sums are the
// transpose of the tile, and a short group costs only its own rows.
#pragma once

#include "block.hpp"

#if defined(FUSEDOPS_BACKEND_CUDA)
FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

template <class Product>
class stage_multiplier {
 public:
  using block_type = hopper_block<Product>;
  static constexpr int sum_count = block_type::most_rows / 2;

  FUSEDOPS_DEVICE stage_multiplier(const block_type& block, int group)
      : block_(block), ring_(block.ring()), group_(group) {
    if (Product::is_narrow && group == 1) end_turn();
  }

  FUSEDOPS_DEVICE product_tile await_tile() const {
    ring_.await_filled();
    return block_.tile_in(ring_.stage());
  }

  /// `storer` still has some of the tile before, and goes on with that while products run.
  template <class Storer>
  FUSEDOPS_DEVICE void multiply(const product_tile& tile, float* sums, Storer& storer) {
    if (Product::is_narrow || !tile.has_depth()) {
      FUSEDOPS_UNROLL
      for (int i = 0; i < sum_count; ++i) sums[i] = 0;
    }
    if (!tile.has_depth()) {
      release_and_advance();
    } else if constexpr (Product::is_narrow) {
      multiply_slices(tile, sums);
    } else {
      multiply_rows<block_type::granule, block_type::most_rows>(tile, sums, storer);
    }
  }

 private:
  using rows_panels = panel_factor<typename block_type::a_type, block_type::a_along_depth>;
  using cols_panel = panel_factor<typename block_type::b_type, block_type::b_along_depth>;
  static constexpr int step_depth = block_type::step_depth;
  static constexpr int threads = block_type::multiplying_groups * warpgroup_threads;
  static constexpr int part_depth = step_depth / cols_panel::parts;

  FUSEDOPS_DEVICE void release_and_advance() {
    device::sync_wave();
    ring_.release(ring_.stage());
    ring_.advance();
  }

  /// Picks the narrowest instruction for the tile, between `Least` and `Most` rows.
  template <int Least, int Most, class Storer>
  FUSEDOPS_DEVICE void multiply_rows(const product_tile& tile, float* sums, Storer& storer) {
    if constexpr (Least < Most) {
      constexpr int middle = (Least + Most - block_type::granule) / 2;
      if (tile.rows <= middle) return multiply_rows<Least, middle>(tile, sums, storer);
      multiply_rows<middle + block_type::granule, Most>(tile, sums, storer);
    } else {
      multiply_steps<Most>(tile.depth_end - tile.depth_begin, sums, storer);
    }
  }

  /// ptxas runs products one at a time if paths with different ones meet while any is running. So each width has its
  /// own loops, and they all begin and end with none.
  template <int Rows, class Storer>
  FUSEDOPS_DEVICE void multiply_steps(int depth, float* sums, Storer& storer) {
    // Groups that divide the depth end early in their last step all the time.
    constexpr int short_step = block_type::a_along_depth ? 0 : step_depth - part_depth;
    int left = depth;
    if (short_step == 0 || left > short_step) {
      int running_stage = -1;
      FUSEDOPS_NO_UNROLL
      do {
        start_step<Rows, cols_panel::parts>(running_stage >= 0, sums);
        await_products<1>();
        if (running_stage >= 0) ring_.release(running_stage);
        running_stage = ring_.stage();
        ring_.advance();
        left -= step_depth;
        storer.go_on(/*is_late=*/2 * left <= depth);
      } while (left > short_step);
      await_products<0>();
      pin_sums<Rows / 2>(sums);
      ring_.release(running_stage);
    }
    if constexpr (short_step > 0) {
      if (left > 2 * part_depth) return multiply_short_step<Rows, 3>(left < depth, sums);
      if (left > part_depth) return multiply_short_step<Rows, 2>(left < depth, sums);
      if (left > 0) return multiply_short_step<Rows, 1>(left < depth, sums);
    }
  }

  template <int Rows, int Parts>
  FUSEDOPS_DEVICE void multiply_short_step(bool adds, float* sums) {
    start_step<Rows, Parts>(adds, sums);
    await_products<0>();
    pin_sums<Rows / 2>(sums);
    release_and_advance();
  }

  template <int Rows, int Parts>
  FUSEDOPS_DEVICE void start_step(bool adds, float* sums) const {
    const cols_panel cols{block_.col_panel(ring_.stage(), group_)};
    const rows_panels rows{block_.row_panel(ring_.stage(), 0)};
    ring_.await_filled();
    pin_sums<Rows / 2>(sums);
    begin_products();
    FUSEDOPS_UNROLL
    for (int part = 0; part < Parts; ++part) warpgroup_product<Rows>::start(cols, rows, part, part > 0 || adds, sums);
    commit_products();
  }

  // Left alone, the warpgroups fall into step: they share the tensor cores, and then both leave them idle.
  FUSEDOPS_DEVICE void await_turn() const { sync_some<threads>(block_type::turn_barrier(group_)); }
  FUSEDOPS_DEVICE void end_turn() const { pass_some<threads>(block_type::turn_barrier(1 - group_)); }

  /// FP8: a step is one slice. Half of the rows at a time go through sums of their own, for which there are just enough
  /// registers. The other warpgroup's products run while those are added.
  FUSEDOPS_DEVICE void multiply_slices(const product_tile& tile, float* sums) {
    constexpr int half_rows = block_type::most_rows / 2;
    float partial[half_rows / 2] = {};
    FUSEDOPS_NO_UNROLL
    for (int depth = block_type::first_depth(tile); depth < tile.depth_end; depth += step_depth) {
      ring_.await_filled();
      clear_other_groups(tile.depth_begin - depth, tile.depth_end - depth);
      const cols_panel cols{block_.col_panel(ring_.stage(), group_)};
      FUSEDOPS_UNROLL
      for (int top = 0; top < block_type::most_rows; top += half_rows) {
        if (top >= tile.rows) break;
        const rows_panels rows{block_.row_panel(ring_.stage(), top / panel_rows)};
        pin_sums<half_rows / 2>(partial);
        await_turn();
        begin_products();
        FUSEDOPS_UNROLL
        for (int part = 0; part < cols_panel::parts; ++part) {
          warpgroup_product<half_rows>::start(cols, rows, part, part > 0, partial);
        }
        commit_products();
        end_turn();
        await_products<0>();
        pin_sums<half_rows / 2>(partial);
        add_scaled<half_rows>(top, partial, sums + top / 2);
      }
      release_and_advance();
    }
  }

  template <int Rows>
  FUSEDOPS_DEVICE void add_scaled([[maybe_unused]] int top, const float* partial, float* sums) const {
    if constexpr (Product::has_slice_scales) {
      const int thread = device::thread_index() % warpgroup_threads;
      const bool is_same = Product::scaling == scaling_time::per_slice_same_cols;
      const float* of_cols = at_place<float>(block_.col_scales(ring_.stage()));
      const int col = group_ * panel_rows + thread / 32 * 16 + thread % 32 / 4;
      const float col_scales[] = {of_cols[is_same ? 0 : col], of_cols[is_same ? 0 : col + 8]};
      FUSEDOPS_UNROLL
      for (int first = 0; first < Rows; first += 16) {
        const int place = block_.row_scales(ring_.stage()) + 4 * (top + first) + 16 * (thread % 4);
        const words<4> row_scales = load_words<4>(at_place<words<4>>(place));
        FUSEDOPS_UNROLL
        for (int i = 0; i < 8; ++i) {
          const float scale = bit_cast<float>(row_scales.word[i / 4 * 2 + i % 2]) * col_scales[i / 2 % 2];
          sums[first / 2 + i] = multiply_add(partial[first / 2 + i], scale, sums[first / 2 + i]);
        }
      }
    } else {
      FUSEDOPS_UNROLL
      for (int i = 0; i < Rows / 2; ++i) sums[i] += partial[i];
    }
  }

  /// The copy engine cannot clip within a row, so a slice that a group shares arrives whole. Both factors are cleared
  /// outside [begin, end), as either may hold NaN there.
  FUSEDOPS_DEVICE void clear_other_groups(int begin, int end) const {
    if (block_.work.schedule.axis != grouping::depth || (begin <= 0 && end >= step_depth)) return;
    const int thread = group_ * warpgroup_threads + device::thread_index() % warpgroup_threads;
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
  int group_;
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
#endif
