// A multiplying warpgroup's part of shared memory, and the two ways in which parked sums leave it: through the
// epilogue, or, where nothing is left to compute, by the copy engine.
#pragma once

#include "block.hpp"

#if defined(FUSEDOPS_BACKEND_CUDA)
FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// Rows of a tile, by 64 of its columns.
struct strip_destination {
  int group, first_row, end_row, first_col;
};

/// The whole warpgroup calls each member.
template <class Product>
class strip_sender {
 public:
  using block_type = hopper_block<Product>;
  using out_type = typename Product::epilogue_type::value_type;

  FUSEDOPS_DEVICE strip_sender(const block_type& block, multiplying_seat seat) : block_(block), seat_(seat) {}

  FUSEDOPS_DEVICE int place() const { return block_.parking(seat_.group); }

  FUSEDOPS_DEVICE bool by_threads() const {
    return Product::epilogue_type::is_activated || block_.plan.route == sum_route::threads;
  }

  /// Waits until all that was parked may be overwritten. Shared memory must also outlive the engine's reads.
  FUSEDOPS_DEVICE void make_room() const {
    await_box_reads<0>();
    sync();
  }

  /// For a strip of floats.
  FUSEDOPS_DEVICE void drain(int from, const strip_destination& to) const {
    const auto& epilogue = block_.work.epilogue;
    sync();
    const strip parked{from, epilogue.row_in(to.group, to.first_row), to.end_row - to.first_row, to.first_col};
    epilogue.template drain<warpgroup_threads>(parked, 32 * seat_.warp + seat_.lane());
    device::sync_wave();
  }

  /// For a strip of the output's type. It is at most four boxes, and each warp starts one.
  FUSEDOPS_DEVICE void send(int from, const strip_destination& to) const {
    using layout = strip_layout<out_type>;
    constexpr int across = layout::cols / layout::box_cols;
    fence_for_engines();
    sync();
    const int row = to.first_row + seat_.warp / across * layout::box_rows;
    const int matrix = block_.work.epilogue.group_rows == 0 ? 0 : to.group;
    const box_position at =
        box_at<layout::box_rows>(matrix, row, to.end_row, to.first_col + seat_.warp % across * layout::box_cols);
    if (is_elected() && row < to.end_row) {
      if (std::is_same_v<out_type, float> && block_.plan.route == sum_route::engine_adds) {
        add_box(block_.plan.c, at, from + seat_.warp * layout::box_bytes);
      } else {
        store_box(block_.plan.c, at, from + seat_.warp * layout::box_bytes);
      }
    }
    commit_box_stores();
    device::sync_wave();  // or the compiler gives up its uniform registers in the loop around this
  }

 private:
  FUSEDOPS_DEVICE void sync() const { sync_some<warpgroup_threads>(block_type::strip_barrier(seat_.group)); }

  const block_type& block_;
  multiplying_seat seat_;
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
#endif
