// Plans the Hopper main loop: tile heights, clusters, and the split of shared memory.
#pragma once

#include "../../../../arch/call.hpp"
#include "kernel.hpp"

#if defined(FUSEDOPS_BACKEND_CUDA)
FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

template <class Factor>
bool map_factor(tensor_map& map, const Factor& factor, index_t lines, const tile_schedule& schedule) {
  const mapped_matrices matrices{factor.data,
                                 bytes_of<typename Factor::value_type>,
                                 Factor::along_depth ? lines : schedule.depth,
                                 Factor::along_depth ? schedule.depth : lines,
                                 factor.stride,
                                 factor.group_step == 0 ? 1 : schedule.groups,
                                 factor.group_step};
  return factor.is_aligned && encode_tensor_map(map, matrices, panel_rows);
}

/// The engine adds 16-bit values only after rounding them, which would be a second rounding.
template <class Epilogue>
sum_route choose_route(tensor_map& map, const Epilogue& epilogue, const tile_schedule& schedule) {
  using out_type = typename Epilogue::value_type;
  const bool is_copy = !Epilogue::is_activated && epilogue.part_sums.data == nullptr &&
                       (!epilogue.accumulate || std::is_same_v<out_type, float>);
  const mapped_matrices matrices{epilogue.c.data,
                                 bytes_of<out_type>,
                                 schedule.rows,
                                 schedule.cols,
                                 epilogue.c.stride,
                                 epilogue.group_rows == 0 ? 1 : schedule.groups,
                                 epilogue.group_rows * epilogue.c.stride};
  if (!is_copy || !epilogue.is_aligned || !encode_tensor_map(map, matrices, float_strip::box_rows)) {
    return sum_route::threads;
  }
  return epilogue.accumulate ? sum_route::engine_adds : sum_route::engine_stores;
}

/// The height at which the last wave of tiles ends soonest. A tile also has a fixed cost, and a low one waits for the
/// loads of its columns.
inline int best_tile_rows(tile_schedule schedule, int most_rows, int granule) {
  int best = most_rows;
  index_t least_cost = 0;
  for (int rows = most_rows; rows >= 64; rows -= granule) {
    schedule.tile_rows = rows;
    const index_t waves = ceil_div(schedule.most_tiles(), schedule.workers);
    if (schedule.axis == grouping::rows && waves > 1) break;  // the real tiles are not known here
    const index_t cost = waves * (larger(rows, 96) + 32);
    if (least_cost == 0 || cost < least_cost) {
      best = rows;
      least_cost = cost;
    }
  }
  return best;
}

/// FP8 sums cannot wait in registers, so they take a stage's room to be parked at once. Short groups keep that stage:
/// they have few sums, and wait for memory.
template <class Product>
int best_stages(const Product& work, sum_route route) {
  const bool parks_floats =
      route == sum_route::threads || std::is_same_v<typename Product::epilogue_type::value_type, float>;
  const bool has_short_groups =
      work.schedule.axis == grouping::rows && work.schedule.rows / work.schedule.listed_groups() <= 192;
  return hopper_block<Product>::most_stages - (Product::is_narrow && (parks_floats || !has_short_groups) ? 1 : 0);
}

/// As `launch_portable`. False, with nothing done, where the code or the factors' alignment does not allow it.
template <class Arch, class Product, class Before>
bool try_launch_on_hopper(call<Arch>& op, const Product& work, Before before) {
  using kernel_type = hopper_product_kernel<Product>;
  using block = hopper_block<Product>;
  kernel_type kernel{{}, work};
  hopper_plan& plan = kernel.plan;
  tile_schedule& schedule = kernel.work.schedule;
  if (!has_code<Arch, kernel_type>(op.facts()) || !map_factor(plan.a, work.a, schedule.rows, schedule) ||
      !map_factor(plan.b, work.b, schedule.cols, schedule)) {
    return false;
  }
  plan.route = choose_route(plan.c, work.epilogue, schedule);

  // A pair reads its rows once for both blocks, but one of them idles in the last of an odd number of columns.
  const int across = ceil_div(schedule.cols, block::cols);
  const int multiprocessors = op.context().multiprocessors();
  plan.cluster_blocks =
      op.facts().cluster_blocks > 1 && multiprocessors > 1 && (across % 2 == 0 || across > 24) ? 2 : 1;
  plan.stages = best_stages(work, plan.route);
  schedule.tile_cols = plan.cluster_blocks * block::cols;
  schedule.granule_shift = ceil_log2(block::granule);
  schedule.band_rows = 8;
  schedule.workers = multiprocessors / plan.cluster_blocks;
  schedule.tile_rows = best_tile_rows(schedule, block::most_rows, block::granule);
  schedule.workers = static_cast<int>(smaller<index_t>(schedule.workers, schedule.most_tiles()));

  const int spare_bytes = op.facts().block_shared_bytes - block::shared_bytes(plan.stages, 0);
  plan.parking_bytes = spare_bytes / block::multiplying_groups / panel_bytes * panel_bytes;

  before(schedule);
  op.launch({index_t{schedule.workers} * plan.cluster_blocks, kernel_type::threads,
             block::shared_bytes(plan.stages, plan.parking_bytes), plan.cluster_blocks},
            kernel);
  return true;
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
#endif
