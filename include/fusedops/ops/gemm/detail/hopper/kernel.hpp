// The Hopper main loop. A resident block has three warpgroups: one draws tiles and loads them, and gives most of its
// registers to two that multiply and store. Two blocks may form a cluster, with tiles side by side.
#pragma once

#include "loading.hpp"
#include "narrow_multiplier.hpp"
#include "wide_multiplier.hpp"

#if defined(FUSEDOPS_BACKEND_CUDA)
FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

template <class Product>
struct hopper_product_kernel {
  using block_type = hopper_block<Product>;
  static constexpr int threads = (1 + block_type::multiplying_groups) * warpgroup_threads;
  static constexpr int max_threads = has_warpgroups ? threads : threads_without_code;
  static constexpr int min_blocks = 1;
  static constexpr bool stays_in_place = true;

  hopper_plan plan;
  Product work;

  FUSEDOPS_DEVICE void operator()([[maybe_unused]] index_t index) const {
    if constexpr (has_warpgroups) {
      const int shift = plan.cluster_blocks - 1;
      const block_type block{work, plan, first_box_place(), static_cast<int>(index) & shift};
      if (device::thread_index() == 0) initialize(block);
      sync_cluster();

      const int warp = uniform(device::thread_index() / 32);
      if (warp < 4) {
        shrink_registers<40>();
        feed(block, warp, static_cast<int>(index) >> shift);
        sync_cluster();  // until here the other block may still signal this one
      } else {
        grow_registers<232>();
        multiplier(block, {(warp >> 2) - 1, warp & 3}).run();
        sync_cluster();
      }
    }
  }

 private:
  using multiplier = std::conditional_t<Product::is_narrow, narrow_multiplier<Product>, wide_multiplier<Product>>;

  FUSEDOPS_DEVICE void initialize(const block_type& block) const {
    constexpr int loading_threads = 1 + (Product::has_staged_scales ? 2 * 32 : 0);
    prefetch_map(plan.a);
    prefetch_map(plan.b);
    block.ring().initialize(loading_threads, 4 * block_type::multiplying_groups);
    block.tile_wanted().initialize(plan.cluster_blocks * loading_threads);
    block.tile_drawn().initialize(1);
  }

  FUSEDOPS_DEVICE void feed(const block_type& block, int warp, int worker) const {
    if (warp == 0) {
      if (!is_elected()) return;
      if (plan.cluster_blocks > 1) return load_panels<2>(block);
      load_panels<1>(block);
    } else if (warp == 1) {
      if (block.rank == 0 && is_elected()) draw_tiles(block, worker);
    } else if constexpr (Product::has_staged_scales) {
      if (warp == 2) return load_scales<true>(block);
      load_scales<false>(block);
    }
  }
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
#endif
