// A block's tile of a channel grid: which channels it has, and their terms.
#pragma once

#include "../pack.hpp"
#include "channel_plan.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// What a formula needs of each of a thread's channels.
template <class Terms, int Size>
struct pack_terms {
  Terms of[Size];

  FUSEDOPS_DEVICE const Terms& operator[](int i) const { return of[i]; }
};

template <int Size, bool InPlanes>
struct channel_tile {
  const channel_grid& grid;
  int index;
  int part;  ///< which of the tile's blocks this is
  int lane;
  int group;
  int first_col = 0;
  int cols = Size;
  int first_run = 0;
  int skipped = 0;  ///< columns of the first run that lie in earlier tiles
  int runs = 1;

  FUSEDOPS_DEVICE channel_tile(const channel_grid& whole, index_t block)
      : grid(whole),
        index(remainder(whole.by_tiles, static_cast<int>(block))),
        part(quotient(whole.by_tiles, static_cast<int>(block))),
        lane(remainder(whole.by_lanes, device::thread_index())),
        group(quotient(whole.by_lanes, device::thread_index())) {
    if (is_channel()) {
      first_run = index;
    } else {
      first_col = index * grid.lanes * Size;
      cols = smaller(grid.lanes * Size, static_cast<int>(grid.cols) - first_col);
      first_run = run_at(first_col);
      skipped = first_col - first_run * run();
      runs = run_at(skipped + cols - 1) + 1;
    }
  }

  FUSEDOPS_DEVICE static int quotient(const divisor& by, int of) {
    return static_cast<int>(by.quotient(static_cast<std::uint32_t>(of)));
  }
  FUSEDOPS_DEVICE static int remainder(const divisor& by, int of) {
    return static_cast<int>(by.remainder(static_cast<std::uint32_t>(of)));
  }

  FUSEDOPS_DEVICE bool is_channel() const { return InPlanes && grid.tile_is_channel; }
  FUSEDOPS_DEVICE int run() const { return InPlanes ? grid.run : 1; }
  FUSEDOPS_DEVICE int run_at(int col) const { return InPlanes ? quotient(grid.by_run, col) : col; }

  /// `own_run` counts from the tile's first.
  FUSEDOPS_DEVICE int channel_of(int own_run) const {
    return InPlanes ? first_run + own_run : remainder(grid.by_channels, first_run + own_run);
  }

  template <class Terms>
  static int table_bytes(const channel_grid& grid) {
    return (table_place(grid.most_runs) + 1) * bytes_of<Terms>;
  }

  /// Has one thread find `terms_of(channel)` for each run, and hands them out through shared memory at `offset`. The
  /// whole block must call it, once. Columns that do not exist get any values.
  template <class TermsOf>
  FUSEDOPS_DEVICE auto look_up(int offset, TermsOf terms_of) const {
    using terms = decltype(terms_of(0));
    auto* table = device::shared<terms>(offset, table_place(grid.most_runs) + 1);
    FUSEDOPS_NO_UNROLL
    for (int own_run = device::thread_index(); own_run < runs; own_run += channel_tuning::threads) {
      table[table_place(own_run)] = terms_of(channel_of(own_run));
    }
    device::sync_block();
    pack_terms<terms, Size> own;
    FUSEDOPS_UNROLL
    for (int i = 0; i < Size; ++i) {
      own.of[i] = table[InPlanes ? table_place(run_at(skipped + lane * Size + i)) : lane * (Size + 1) + i];
    }
    return own;
  }

 private:
  /// A gap after each pack spreads the lanes over the banks. Neighbouring lanes in a run read the same place anyway.
  FUSEDOPS_HOST_DEVICE static int table_place(int own_run) { return InPlanes ? own_run : own_run + own_run / Size; }
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
