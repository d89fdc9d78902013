// The two roles that feed the Hopper main loop: a thread that draws tiles, and a warp that fills stages.
#pragma once

#include "block.hpp"

#if defined(FUSEDOPS_BACKEND_CUDA)
FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// Draws each tile just before it is needed. Tiles with neighbouring numbers then run at the same time, and find each
/// other's factors in the cache.
template <class Product>
FUSEDOPS_DEVICE void draw_tiles(const hopper_block<Product>& block, int worker) {
  int number = -1;
  for (int parity = 0;; parity ^= 1) {
    const product_tile tile = block.work.schedule.next(worker, number);
    *at_place<product_tile>(block.drawn_tile()) = tile;
    block.tile_drawn().arrive_expecting(0);
    if (block.plan.cluster_blocks > 1)
      block.tile_drawn().deliver_to_block(1, block.drawn_tile(), bit_cast<words<8>>(tile));
    if (tile.rows == 0) return;
    block.tile_wanted().wait(parity);
  }
}

template <class Product>
class stage_filler {
 public:
  using block_type = hopper_block<Product>;
  static constexpr int arrivals = Product::has_slice_scales ? 1 + 32 : 1;

  FUSEDOPS_DEVICE explicit stage_filler(const block_type& block) : block_(block), ring_(block.ring()) {}

  FUSEDOPS_DEVICE void run() {
    for (int parity = 0;; parity ^= 1) {
      block_.tile_drawn().wait(parity);
      product_tile tile = *at_place<product_tile>(block_.drawn_tile());
      tile.first_col += block_.rank * block_type::cols;
      device::sync_wave();
      fill_stages(tile);
      if (tile.rows == 0) return;
    }
  }

 private:
  static constexpr int step_depth = block_type::step_depth;

  /// A tile without depth, and the end, take one stage with nothing in it.
  FUSEDOPS_DEVICE void fill_stages(const product_tile& tile) {
    int depth = block_type::first_depth(tile);
    const int steps = larger(ceil_div(tile.depth_end - depth, step_depth), 1);
    const int asking_step = larger(steps - block_.plan.steps_of_notice, 0);
    FUSEDOPS_NO_UNROLL
    for (int step = 0; step < steps; ++step, depth += step_depth) {
      if (step == asking_step && is_elected()) block_.tile_wanted().arrive_in_block(0);
      ring_.await_free();
      if (is_elected()) {
        if (step == 0) block_.tile_in(ring_.stage()) = tile;
        load_panels(tile, depth);
      }
      if constexpr (Product::has_slice_scales) {
        if (tile.has_depth()) load_scales(tile, depth / slice_depth);
        ring_.filled().arrive_after_copies();
      }
      ring_.advance();
    }
  }

  template <bool AlongDepth>
  FUSEDOPS_DEVICE static box_position panel_at(int matrix, int line, int line_end, int depth, int depth_end) {
    return AlongDepth ? box_at<panel_rows>(matrix, line, line_end, depth)
                      : box_at<panel_rows>(matrix, depth, depth_end, line);
  }

  /// The blocks of a pair have the same rows, and each loads every other panel of them for both.
  FUSEDOPS_DEVICE void load_panels(const product_tile& tile, int depth) const {
    if (!tile.has_depth()) return ring_.filled().arrive_expecting(0);
    const int row_panels = ceil_div(tile.rows, panel_rows);
    ring_.filled().arrive_expecting((row_panels + block_type::multiplying_groups) * panel_bytes);
    const int matrix = block_.work.b.group_step == 0 ? 0 : tile.group;
    FUSEDOPS_UNROLL
    for (int i = 0; i < block_type::multiplying_groups; ++i) {
      const box_position at = panel_at<block_type::b_along_depth>(matrix, tile.first_col + i * panel_rows,
                                                                  block_.work.schedule.cols, depth, tile.depth_end);
      load_box(block_.plan.b, at, block_.col_panel(ring_.stage(), i), ring_.filled());
    }
    FUSEDOPS_NO_UNROLL
    for (int i = block_.rank; i < row_panels; i += block_.plan.cluster_blocks) {
      const box_position at = panel_at<block_type::a_along_depth>(0, tile.first_row + i * panel_rows,
                                                                  tile.first_row + tile.rows, depth, tile.depth_end);
      if (block_.plan.cluster_blocks > 1) {
        load_box_for_pair(block_.plan.a, at, block_.row_panel(ring_.stage(), i), ring_.filled());
      } else {
        load_box(block_.plan.a, at, block_.row_panel(ring_.stage(), i), ring_.filled());
      }
    }
  }

  /// By single floats, which suits every layout.
  FUSEDOPS_DEVICE void load_scales(const product_tile& tile, int slice) const {
    const auto copy = [&](const factor_scales& scales, int line, int place) {
      async_copy<1>(at_place<float>(place), scales.of(tile.group, line) + slice * scales.slice_step);
    };
    const int lane = device::thread_index() % 32;
    FUSEDOPS_NO_UNROLL
    for (int row = lane; row < tile.rows; row += 32) {
      copy(block_.work.a.scales, tile.first_row + row,
           block_.row_scales(ring_.stage()) + 4 * block_type::scale_slot(row));
    }
    constexpr int scaled_cols = Product::scaling == scaling_time::per_slice ? block_type::cols : 1;
    FUSEDOPS_NO_UNROLL
    for (int col = lane; col < smaller(scaled_cols, block_.work.schedule.cols - tile.first_col); col += 32) {
      copy(block_.work.b.scales, tile.first_col + col, block_.col_scales(ring_.stage()) + 4 * col);
    }
  }

  const block_type& block_;
  stage_ring ring_;
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
#endif
