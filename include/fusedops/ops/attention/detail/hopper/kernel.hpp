// The frame of all Hopper kernels. A resident block has three warpgroups. The first feeds the others, and gives them
// most of its registers. Each of those has 64 of the tile's tokens, and each of its warps 16.
#pragma once

#include "../../../../device/matrix/stage_ring.hpp"
#include "head_boxes.hpp"
#include "schedule.hpp"

#if defined(FUSEDOPS_BACKEND_CUDA)
FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

inline constexpr int attending_threads = 2 * warpgroup_threads;
inline constexpr int attention_panel_bytes =
    224 * 1024;  ///< what Hopper leaves for panels, beside 3 KiB of small things

/// `Block` lays out shared memory, and has `initialize()`, `feed(warp)` and the class `attender`.
template <class Block>
struct hopper_attention_kernel {
  static constexpr int threads = warpgroup_threads + attending_threads;
  static constexpr int max_threads = has_warpgroups ? threads : threads_without_code;
  static constexpr int min_blocks = 1;
  static constexpr bool stays_in_place = true;

  typename Block::plan_type plan;

  FUSEDOPS_DEVICE void operator()(index_t /*block*/) const {
    if constexpr (has_warpgroups) {
      const Block block{plan, first_box_place()};
      if (device::thread_index() == 0) {
        block.initialize();
        fence_for_engines();
      }
      device::sync_block();

      const int warp = uniform(device::thread_index() / 32);
      if (warp < 4) {
        shrink_registers<40>();
        if (is_elected()) block.feed(warp);
      } else {
        grow_registers<232>();
        typename Block::attender(block, warp - 4).run();
      }
    }
  }
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
#endif
