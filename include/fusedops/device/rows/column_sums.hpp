// Sums down the columns of a sweep: each block leaves one partial row.
#pragma once

#include "../partial_sums.hpp"
#include "layout.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// One thread's share of `Count` sums, in registers.
template <int Count, int Size, int Slots>
class column_sums {
 public:
  FUSEDOPS_DEVICE column_sums(const partial_sums& partials, index_t own_row) : partials_(partials), own_row_(own_row) {}

  /// `update(floats&)` adds to the running sums of the pack at `at`.
  template <class Site, class Update>
  FUSEDOPS_DEVICE void add(int sum, const Site& at, bool /*is_first_row*/, Update update) {
    update(sums_[sum * Slots + at.slot]);
  }

  /// Writes the block's partial rows. Several teams are first added up through shared memory at `offset`.
  template <class Walk>
  FUSEDOPS_DEVICE void finish(const row_layout& layout, Walk walk, int offset) {
    if (partials_.data == nullptr) return;
    walk.move_to(0, true);
    // Each turn takes the first entry and moves the rest up: registers have no run-time index, and unrolling this
    // loop would add a third to the kernel's compile time.
    FUSEDOPS_NO_UNROLL
    for (int entry = 0; entry < Count * Slots; ++entry) {
      const auto at = walk.at(entry % Slots);
      float* row = partials_.row(entry / Slots, own_row_);
      const auto own = to_pack<float>(sums_[0]);
      FUSEDOPS_UNROLL
      for (int i = 1; i < Count * Slots; ++i) sums_[i - 1] = sums_[i];
      if (layout.block_rows > 1) {
        device::sync_block();
        store_aligned(device::shared<floats<Size>>(offset + device::thread_index() * bytes_of<floats<Size>>), own);
        device::sync_block();
        add_teams(layout, offset, row, at.slot * layout.lanes * Size);
      } else if (at.count > 0) {
        store_aligned(row + at.col, own);
      }
    }
  }

 private:
  FUSEDOPS_DEVICE static void add_teams(const row_layout& layout, int offset, float* row, int first_col) {
    const int width = layout.lanes * Size;
    const float* values = device::shared<float>(offset, layout.threads * Size);
    FUSEDOPS_NO_UNROLL
    for (int i = device::thread_index(); i < smaller(width, layout.packs * Size - first_col); i += layout.threads) {
      float total = 0;
      FUSEDOPS_NO_UNROLL
      for (int place = i; place < layout.threads * Size; place += width) total += values[place];
      row[first_col + i] = total;
    }
  }

  const partial_sums& partials_;
  index_t own_row_;
  floats<Size> sums_[Count * Slots] = {};
};

/// For rows too wide for registers: the block, which is one team, keeps its sums in its partial rows.
template <int Count, int Size>
class column_sums<Count, Size, 0> {
 public:
  FUSEDOPS_DEVICE column_sums(const partial_sums& partials, index_t own_row) : partials_(partials), own_row_(own_row) {}

  template <class Site, class Update>
  FUSEDOPS_DEVICE void add(int sum, const Site& at, bool is_first_row, Update update) {
    if (partials_.data == nullptr) return;
    float* place = partials_.row(sum, own_row_) + at.col;
    floats<Size> sums{};
    if (!is_first_row) sums = to_floats(load_aligned<pack<float, Size>>(place));
    update(sums);
    store_aligned(place, to_pack<float>(sums));
  }

  template <class Walk>
  FUSEDOPS_DEVICE void finish(const row_layout& /*layout*/, const Walk& /*walk*/, int /*offset*/) const {}

 private:
  const partial_sums& partials_;
  index_t own_row_;
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
