// The warps that feed the Hopper main loop: one draws tiles, one loads their factors, and two the factors' scales.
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
    block.tile_drawn().arrive();
    if (block.plan.cluster_blocks > 1)
      block.tile_drawn().deliver_to_block(1, block.drawn_tile(), bit_cast<words<8>>(tile));
    if (tile.rows == 0) return;
    block.tile_wanted().wait(parity);
  }
}

/// Calls `fill(tile, steps, ring)` for each tile, and last for the end. Every warp that loads walks the tiles so.
template <class Product, class Fill>
FUSEDOPS_DEVICE void for_each_drawn_tile(const hopper_block<Product>& block, Fill fill) {
  using block_type = hopper_block<Product>;
  stage_ring ring = block.ring();
  for (int parity = 0;; parity ^= 1) {
    block.tile_drawn().wait(parity);
    product_tile tile = *at_place<product_tile>(block.drawn_tile());
    tile.first_col += block.rank * block_type::cols;
    fill(tile, ceil_div(tile.depth_end - block_type::first_depth(tile), block_type::step_depth), ring);
    if (tile.rows == 0) return;
  }
}

/// One thread. A step must take it far less time than the products take, so all that can be is fixed per tile.
template <int ClusterBlocks, class Product>
FUSEDOPS_DEVICE void load_panels(const hopper_block<Product>& block) {
  using block_type = hopper_block<Product>;
  for_each_drawn_tile(block, [&](const product_tile& tile, int steps, stage_ring& ring) {
    const int row_panels = ceil_div(tile.rows, panel_rows);
    const int matrix = block.work.b.group_step == 0 ? 0 : tile.group;
    const int asking_step = larger(steps - block_type::steps_of_notice, 0);
    if (asking_step == 0) block.ask_for_tile();
    ring.await_free();
    block.tile_in(ring.stage()) = tile;
    if (steps == 0) {  // it still takes a stage, to be seen
      ring.filled().arrive();
      ring.advance();
    }
    int depth = block_type::first_depth(tile);
    const auto panel_at = [&](bool along_depth, int of_matrix, int line, int line_end) {
      return along_depth ? box_at<panel_rows>(of_matrix, line, line_end, depth)
                         : box_at<panel_rows>(of_matrix, depth, tile.depth_end, line);
    };
    FUSEDOPS_NO_UNROLL
    for (int step = 1; step <= steps; ++step, depth += block_type::step_depth) {
      ring.await_free();
      ring.filled().arrive_expecting((row_panels + block_type::multiplying_groups) * panel_bytes);
      FUSEDOPS_UNROLL
      for (int i = 0; i < block_type::multiplying_groups; ++i) {
        const box_position at =
            panel_at(block_type::b_along_depth, matrix, tile.first_col + i * panel_rows, block.work.schedule.cols);
        load_box(block.plan.b, at, block.col_panel(ring.stage(), i), ring.filled());
      }
      // The blocks of a pair have the same rows, and each loads every other panel of them for both.
      FUSEDOPS_UNROLL
      for (int first = 0; first < block_type::most_rows / panel_rows; first += ClusterBlocks) {
        const int i = first + (ClusterBlocks > 1 ? block.rank : 0);
        if (i >= row_panels) break;
        const box_position at =
            panel_at(block_type::a_along_depth, 0, tile.first_row + i * panel_rows, tile.first_row + tile.rows);
        if constexpr (ClusterBlocks > 1) {
          load_box_for_pair(block.plan.a, at, block.row_panel(ring.stage(), i), ring.filled());
        } else {
          load_box(block.plan.a, at, block.row_panel(ring.stage(), i), ring.filled());
        }
      }
      if (step == asking_step) block.ask_for_tile();
      ring.advance();
    }
  });
}

/// One warp, for the tile's rows or its columns. It copies single floats, which suits every layout. A lane has one line
/// in each 32, and lines that do not exist get the last one's scale.
template <bool OfRows, class Product>
FUSEDOPS_DEVICE void load_scales(const hopper_block<Product>& block) {
  using block_type = hopper_block<Product>;
  constexpr int scaled_cols = Product::scaling == scaling_time::per_slice_same_cols ? 32 : block_type::cols;
  constexpr int copies = (OfRows ? block_type::most_rows : scaled_cols) / 32;
  const factor_scales& scales = OfRows ? block.work.a.scales : block.work.b.scales;
  const int lane = multiplying_seat::lane();
  for_each_drawn_tile(block, [&](const product_tile& tile, int steps, stage_ring& ring) {
    const int first = (OfRows ? tile.first_row : tile.first_col) + lane;
    const int last = (OfRows ? tile.first_row + tile.rows : block.work.schedule.cols) - 1;
    const index_t first_slice = tile.depth_begin / slice_depth * scales.slice_step;
    const float* next[copies];
    FUSEDOPS_UNROLL
    for (int i = 0; i < copies; ++i)
      next[i] = kept_global(scales.of(tile.group, smaller(first + 32 * i, last)) + first_slice);
    block.ask_for_tile();
    FUSEDOPS_NO_UNROLL
    for (int step = 0; step < larger(steps, 1); ++step) {
      const int place = (OfRows ? block.row_scales(ring.stage()) : block.col_scales(ring.stage())) + 4 * lane;
      ring.await_free();
      FUSEDOPS_UNROLL
      for (int i = 0; i < copies; ++i) {
        if (steps > 0) async_copy<1>(at_place<float>(place + 4 * 32 * i), next[i]);
        next[i] = kept_global(next[i] + scales.slice_step);
      }
      ring.filled().arrive_after_copies();
      ring.advance();
    }
  });
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
#endif
