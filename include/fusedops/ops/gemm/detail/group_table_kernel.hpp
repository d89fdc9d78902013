// Turns the caller's group sizes into a table that can be trusted. One block; a thread has a run of groups.
#pragma once

#include "../../../arch/call.hpp"
#include "schedule.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

inline group_table claim_group_table(workspace_claims& claims, index_t groups) {
  return {claims.take<int>(groups + 2), claims.take<int>(groups + 2), claims.take<std::uint32_t>(1)};
}

template <class Size>
struct group_table_kernel {
  static constexpr int max_threads = 256;
  static constexpr int most_waves = max_threads / 32;
  static constexpr launch_shape shape{1, max_threads, 2 * most_waves* bytes_of<index_t>};

  const Size* sizes;
  int groups;
  int extent;
  int tile_rows;
  group_table table;
  std::uint32_t* fault_word;

  FUSEDOPS_DEVICE void operator()(index_t /*block*/) const {
    const int thread = device::thread_index();
    const index_t run = ceil_div(groups, max_threads);
    const auto first = static_cast<int>(smaller<index_t>(thread * run, groups));
    const auto last = static_cast<int>(smaller<index_t>(first + run, groups));

    index_t own_rows = 0;
    FUSEDOPS_NO_UNROLL
    for (int group = first; group < last; ++group) own_rows += clamped<index_t>(sizes[group], 0, extent);
    const auto own_start = static_cast<int>(smaller<index_t>(sum_before(own_rows, 0), extent));

    int own_tiles = 0;
    walk(first, last, own_start, [&](int /*group*/, int /*end*/, int tiles) { own_tiles += tiles; });
    auto tile_end = static_cast<int>(sum_before(own_tiles, 1));
    int own_end = own_start;
    walk(first, last, own_start, [&](int group, int end, int tiles) {
      tile_end += tiles;
      table.starts[group + 1] = end;
      table.tile_starts[group + 1] = tile_end;
      own_end = end;
    });
    if (thread == max_threads - 1) {
      table.starts[groups + 1] = extent;  // the unused rows
      table.tile_starts[groups + 1] = tile_end + ceil_div(extent - own_end, tile_rows);
      table.starts[0] = 0;
      table.tile_starts[0] = 0;
      *table.drawn = 0;
    }
  }

 private:
  template <class Visit>
  FUSEDOPS_DEVICE void walk(int first, int last, int start, Visit visit) const {
    FUSEDOPS_NO_UNROLL
    for (int group = first; group < last; ++group) {
      const auto size = static_cast<int>(clamped<index_t>(sizes[group], 0, extent - start));
      if (size != sizes[group] && fault_word != nullptr) atomic_or(fault_word, fault::group_size_out_of_range);
      start += size;
      visit(group, start, ceil_div(size, tile_rows));
    }
  }

  /// Of the values of all earlier threads. Each use has its own part of shared memory.
  FUSEDOPS_DEVICE static index_t sum_before(index_t value, int use) {
    const int lane = device::thread_index() % device::wave_size();
    const int wave = device::thread_index() / device::wave_size();
    index_t sum = value;
    for (int distance = 1; distance < device::wave_size(); distance *= 2) {
      const index_t earlier = device::shuffle(sum, lane - distance);
      if (lane >= distance) sum += earlier;
    }
    auto* of_waves = device::shared<index_t>(use * most_waves * bytes_of<index_t>, most_waves);
    if (lane == device::wave_size() - 1) of_waves[wave] = sum;
    device::sync_block();
    FUSEDOPS_NO_UNROLL
    for (int i = 0; i < wave; ++i) sum += of_waves[i];
    return sum - value;
  }
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
