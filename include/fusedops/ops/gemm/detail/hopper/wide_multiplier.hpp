// A warpgroup's products of 16-bit factors: 64 of the tile's columns by all of its rows.
//
// `wgmma` has 64 lines on its first side and any number on its second. The rows go second, so the sums are the
// transpose of the tile, and a short group costs only its own rows.
#pragma once

#include "wide_storer.hpp"

#if defined(FUSEDOPS_BACKEND_CUDA)
FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

template <class Product>
class wide_multiplier {
 public:
  using block_type = hopper_block<Product>;

  FUSEDOPS_DEVICE wide_multiplier(const block_type& block, multiplying_seat seat)
      : block_(block), ring_(block.ring()), group_(seat.group), storer_(block, seat) {}

  FUSEDOPS_DEVICE void run() {
    float sums[block_type::sums_per_thread] = {};
    for (product_tile tile = block_.await_tile(ring_); tile.rows != 0; tile = block_.await_tile(ring_)) {
      const auto terms = storer_.terms_of(tile);  // before the products, which hide these loads
      if (tile.has_depth()) {
        multiply_rows<block_type::granule, block_type::most_rows>(tile, sums);
      } else {
        FUSEDOPS_UNROLL
        for (float& sum : sums) sum = 0;
        ring_.release_and_advance();
      }
      storer_.store(tile, terms, sums);
    }
    storer_.finish();
  }

 private:
  using rows_panels = panel_factor<typename block_type::a_type, block_type::a_along_depth>;
  using cols_panel = panel_factor<typename block_type::b_type, block_type::b_along_depth>;
  static constexpr int step_depth = block_type::step_depth;
  static constexpr int part_depth = step_depth / cols_panel::parts;

  /// Picks the narrowest instruction for the tile, between `Least` and `Most` rows.
  template <int Least, int Most>
  FUSEDOPS_DEVICE void multiply_rows(const product_tile& tile, float* sums) {
    if constexpr (Least < Most) {
      constexpr int middle = (Least + Most - block_type::granule) / 2;
      if (tile.rows <= middle) return multiply_rows<Least, middle>(tile, sums);
      multiply_rows<middle + block_type::granule, Most>(tile, sums);
    } else {
      multiply_steps<Most>(tile.depth_end - tile.depth_begin, sums);
    }
  }

  /// ptxas runs products one at a time if paths with different ones meet while any is running. So each width has its
  /// own loops, and they all begin and end with none.
  template <int Rows>
  FUSEDOPS_DEVICE void multiply_steps(int depth, float* sums) {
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
        storer_.go_on(/*is_late=*/2 * left <= depth);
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
    ring_.release_and_advance();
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

  const block_type& block_;
  stage_ring ring_;
  int group_;
  wide_storer<Product> storer_;
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
#endif
