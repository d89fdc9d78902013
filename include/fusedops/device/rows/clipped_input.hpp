// A matrix of which a row needs only some columns. Packs that have none of them are not read. A formula must ignore
// whatever it gets outside the range: in shared memory, that is what was there before.
#pragma once

#include "../inputs_outputs.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// Keeps the columns of a range, and their distance from any pack, within an int.
inline constexpr index_t max_clipped_cols = index_t{1} << 30;

/// The columns from `first` to before `end`.
struct column_range {
  int first;
  int end;

  template <class Site>
  FUSEDOPS_DEVICE bool touches(const Site& at) const {
    return col_of(at) + Site::size > first && col_of(at) < end;
  }

  /// Replaces the values outside the range.
  template <class Site>
  FUSEDOPS_DEVICE floats<Site::size> clip(const Site& at, floats<Site::size> values, float filler) const {
    if (col_of(at) >= first && col_of(at) + Site::size <= end) return values;
    const auto bits_before = [&](int col) { return (1U << clamped(col - col_of(at), 0, Site::size)) - 1; };
    const unsigned inside = bits_before(end) & ~bits_before(first);
    FUSEDOPS_UNROLL
    for (int i = 0; i < Site::size; ++i) values[i] = (inside >> i & 1U) != 0 ? values[i] : filler;
    return values;
  }

  /// Counted from the start of the slice, and within it.
  FUSEDOPS_DEVICE column_range part_in(const row_slice& slice) const {
    const auto start = static_cast<int>(slice.first_col);
    return {clamped(first - start, 0, slice.cols), clamped(end - start, 0, slice.cols)};
  }

 private:
  template <class Site>
  FUSEDOPS_DEVICE static int col_of(const Site& at) {
    return static_cast<int>(at.col);
  }
};

template <class T>
struct clipped_input {
  using value_type = T;
  matrix_view<const T> view;
  column_range wanted;

  FUSEDOPS_HOST_DEVICE extents shape() const { return shape_of(view); }

  template <class Site>
  FUSEDOPS_DEVICE pack<T, Site::size> load(Site at) const {
    if (!wanted.touches(at)) at.count = 0;
    return load_pack(view, at);
  }

  FUSEDOPS_DEVICE clipped_input for_row(row_number row) const { return {only_row(view, row.index), wanted}; }

  FUSEDOPS_DEVICE void prefetch(row_slice slice) const {
    const column_range part = wanted.part_in(slice);
    slice.first_col += part.first;
    slice.cols = part.end - part.first;
    prefetch_slice(view, slice);
  }
};

template <class Input>
inline constexpr bool is_clipped_input = false;
template <class T>
inline constexpr bool is_clipped_input<clipped_input<T>> = true;

template <class T>
FUSEDOPS_DEVICE clipped_input<T> clipped(const matrix_input<T>& input, column_range wanted) {
  return {input.view, wanted};
}

/// Any other input may do more than read, and so sees all of its packs.
template <class Input>
FUSEDOPS_DEVICE Input clipped(const Input& input, column_range /*wanted*/) {
  return input;
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
