// What the warps of the Hopper main loop share: its plan, and the layout of shared memory.
#pragma once

#include "../../../../device/matrix/stage_ring.hpp"
#include "../product.hpp"

#if defined(FUSEDOPS_BACKEND_CUDA)
#include "../../../../arch/cuda/wgmma.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// How sums leave shared memory.
enum class sum_route : std::uint8_t { engine_stores, engine_adds, threads };

struct hopper_plan {
  tensor_map a, b, c;
  int cluster_blocks;
  int stages;
  int parking_bytes;  ///< for each multiplying warpgroup
  sum_route route;
};

/// Where a multiplying thread is, and which lines of each side of `wgmma` its first sum belongs to.
struct multiplying_seat {
  int group;
  int warp;  ///< in the warpgroup

  FUSEDOPS_DEVICE static int lane() { return device::thread_index() & 31; }
  FUSEDOPS_DEVICE int first_line() const { return 16 * warp + lane() / 4; }
  FUSEDOPS_DEVICE static int second_line() { return 2 * (lane() % 4); }
};

/// A tile has up to 256 rows and 128 columns, and a stage 128 bytes of their depth.
template <class Product>
struct hopper_block {
  using a_type = typename Product::rows_factor::value_type;
  using b_type = typename Product::cols_factor::value_type;
  static constexpr bool a_along_depth = Product::rows_factor::along_depth;
  static constexpr bool b_along_depth = Product::cols_factor::along_depth;

  static constexpr int most_rows = 256;
  static constexpr int cols = 128;
  /// A tile costs as much as the next multiple of these rows.
  static constexpr int granule = Product::is_narrow ? 2 * panel_rows : (a_along_depth ? 32 : panel_rows);
  static constexpr int step_depth = 128 / bytes_of<a_type>;
  static constexpr int multiplying_groups = cols / panel_rows;
  static constexpr int sums_per_thread = most_rows * cols / multiplying_groups / warpgroup_threads;
  static constexpr int least_parking_bytes = 16 * 1024;  ///< with 16-bit factors, that is all that is used
  static constexpr int most_stages = 4;
  static constexpr int steps_of_notice = 5;  ///< how long before a tile's last load the next tile is drawn
  static constexpr int stage_bytes = (most_rows + cols) / panel_rows * panel_bytes;
  static constexpr int scale_bytes = Product::has_staged_scales ? (most_rows + cols) * bytes_of<float> : 0;
  static constexpr int control_bytes = 1024;
  static constexpr int head_bytes = control_bytes + most_stages * scale_bytes;

  const Product& work;
  const hopper_plan& plan;
  int base;
  int rank;

  static constexpr int shared_bytes(int stages, int parking_bytes) {
    return box_alignment + head_bytes + stages * stage_bytes + multiplying_groups * parking_bytes;
  }

  FUSEDOPS_DEVICE stage_ring ring() const { return {base, plan.stages, plan.cluster_blocks, rank}; }

  // From the scheduling thread of the first block to each block's loading warp.
  FUSEDOPS_DEVICE phase_barrier tile_wanted() const { return {base + 128}; }
  FUSEDOPS_DEVICE phase_barrier tile_drawn() const { return {base + 136}; }
  FUSEDOPS_DEVICE int drawn_tile() const { return base + 160; }

  // The numbers of barriers for `sync_some`.
  static constexpr int both_groups_barrier = 1;
  FUSEDOPS_DEVICE static int strip_barrier(int group) { return 2 + group; }
  FUSEDOPS_DEVICE void ask_for_tile() const {
    if (rank == 0) return tile_wanted().arrive();
    tile_wanted().arrive_in_block(0);
  }

  /// A tile reaches the multiplying warps with its first stage.
  FUSEDOPS_DEVICE product_tile& tile_in(int stage) const { return at_place<product_tile>(base + 256)[stage]; }
  FUSEDOPS_DEVICE product_tile await_tile(const stage_ring& own) const {
    own.await_filled();
    return tile_in(own.stage());
  }

  FUSEDOPS_DEVICE int row_scales(int stage) const { return base + control_bytes + stage * scale_bytes; }
  FUSEDOPS_DEVICE int col_scales(int stage) const { return row_scales(stage) + most_rows * bytes_of<float>; }
  FUSEDOPS_DEVICE int row_panel(int stage, int index) const {
    return base + head_bytes + stage * stage_bytes + index * panel_bytes;
  }
  FUSEDOPS_DEVICE int col_panel(int stage, int index) const { return row_panel(stage, most_rows / panel_rows + index); }
  FUSEDOPS_DEVICE int parking(int group) const { return row_panel(plan.stages, 0) + group * plan.parking_bytes; }

  /// Of one of a warpgroup's two panels in an FP8 tile. They alternate, so that both share the work of a short tile.
  FUSEDOPS_DEVICE static int narrow_top_row(int group, int half) {
    return (half * multiplying_groups + group) * panel_rows;
  }

  FUSEDOPS_DEVICE static int first_depth(const product_tile& tile) {
    return tile.first_depth<a_along_depth>(step_depth);
  }
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
#endif
