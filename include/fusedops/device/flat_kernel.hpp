// The flat skeleton, for element-wise work on narrow rows: packs are numbered through the whole matrix, and a block
// takes consecutive ones. No lane idles whatever the width is, which matters where instructions are the limit.
//
// Contiguous matrices are one long row to the aligned kernel, so that a pack may span rows and odd widths cost nothing.
// The misaligned kernel takes all other matrices, and the last rows if they do not end with a whole pack.
//
// A formula has `pack_size`, `lines`, `min_blocks`, and `operator()(const flat_place&)`, which the whole block calls.
// Sites count from the start of their launch, for which `from(first_row, first_block)` gives a formula.
#pragma once

#include "inputs_outputs.hpp"
#include "team.hpp"
#include "width_policy.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

inline constexpr int flat_threads = 256;

/// Of one launch, which keeps positions within it 32-bit. It is also the most that a row may have.
inline constexpr index_t max_flat_elements = index_t{1} << 30;

/// The rows of one launch.
struct flat_band {
  std::uint32_t elements;  ///< by the pitch
  int cols;
  divisor pitch;  ///< `cols`, which the misaligned kernel pads to whole packs
};

/// The `row` and `col` of an aligned one only serve to address plain matrices. These members tell where it is.
template <int Size, bool Aligned>
struct flat_site : pack_site<Size, Aligned> {
  const flat_band& band;
  std::uint32_t element;  ///< in the band. A pack that does not exist stands in for the last.

  /// The entry for the row of element `i`, in a vector with one for each row.
  template <class T>
  FUSEDOPS_DEVICE const T* entry_for(const T* per_row, int i) const {
    return per_row + kept(band.pitch.quotient(element + i));  // or nvcc scales it in 64 bits
  }
  FUSEDOPS_DEVICE int col_in_row() const { return static_cast<int>(band.pitch.remainder(element)); }
};

/// Where the calling thread's packs are. Its lines lie a block's width apart.
template <int Size, int Lines, bool Aligned>
struct flat_place {
  const flat_band& band;
  std::uint32_t block;

  FUSEDOPS_DEVICE static detail::team whole_block() {
    return {device::thread_index(), flat_threads, device::shared<device::team_scratch>(0)};
  }

  /// Calls `visit(site, load(site), prepare())` for each line. `prepare` runs once, behind the aligned loads so that
  /// they do not wait for its own. Misaligned loads branch, and so cannot overlap.
  template <class Load, class Prepare, class Visit>
  FUSEDOPS_DEVICE void each_line(Load load, Prepare prepare, Visit visit) const {
    if constexpr (Aligned) {
      decltype(load(at(0))) loaded[Lines];
      FUSEDOPS_UNROLL
      for (int line = 0; line < Lines; ++line) loaded[line] = load(at(line));
      const auto prepared = prepare();
      FUSEDOPS_UNROLL
      for (int line = 0; line < Lines; ++line) {
        if (at(line).count > 0) visit(at(line), loaded[line], prepared);
      }
    } else {
      const auto prepared = prepare();
      FUSEDOPS_NO_UNROLL
      for (int line = 0; line < Lines; ++line) visit(at(line), load(at(line)), prepared);
    }
  }

 private:
  FUSEDOPS_DEVICE flat_site<Size, Aligned> at(int line) const {
    const std::uint32_t first = (block * (Lines * flat_threads) + device::thread_index()) * Size;
    const int offset = line * (flat_threads * Size);
    const bool exists = first + offset < band.elements;
    const std::uint32_t element = smaller(first + offset, band.elements - Size);
    if constexpr (Aligned) {
      // The offset is added last, so that it becomes part of the instruction.
      return {{0, index_t{first} + offset, exists ? Size : 0, false, false, false}, band, element};
    } else {
      return {site_at<Size, false>(band.pitch.quotient(element), exists, band.pitch.remainder(element), band.cols,
                                   lane_in_wave(), device::wave_size()),
              band, element};
    }
  }
};

template <class Formula, bool Aligned>
struct flat_kernel {
  static constexpr int max_threads = flat_threads;
  static constexpr int min_blocks = Formula::min_blocks;

  Formula formula;
  flat_band band;

  FUSEDOPS_DEVICE void operator()(index_t block) const {
    formula(flat_place<Formula::pack_size, Formula::lines, Aligned>{band, static_cast<std::uint32_t>(block)});
  }
};

/// Whether the aligned kernel can take this argument. Only a matrix can object.
template <class T>
bool is_flat(matrix_view<T> view) {
  return (view.stride == view.cols || view.rows == 1) && address_of(view.data) % 16 == 0;
}
template <class Other>
bool is_flat(const Other& /*argument*/) {
  return true;
}

/// A matrix without its leading rows. Other arguments stay as they are.
template <class T>
matrix_view<T> from_row(matrix_view<T> view, index_t first) {
  return {view.data + first * view.stride, view.rows - first, view.cols, view.stride};
}
template <class Other>
Other from_row(const Other& argument, index_t /*first*/) {
  return argument;
}

/// No call has more blocks, whatever its addresses and strides are. Takes any shape, for size queries.
inline index_t most_flat_blocks(extents shape, int pack_size, int lines) {
  const index_t pitch = round_up(clamped<index_t>(shape.cols, 1, max_flat_elements), pack_size);
  const index_t elements = clamped<index_t>(shape.rows, 0, (index_t{1} << 60) / pitch) * pitch;
  // Each launch may end in a ragged block. All but the last of each kernel are at least half full.
  return elements / (index_t{flat_threads} * lines * pack_size) + elements / (max_flat_elements / 2) + 2;
}

/// The leading rows that the aligned kernel takes. `are_flat` says that `is_flat` holds for every argument.
template <class Width>
index_t choose_flat_rows(call_checks& op, extents shape, int pack_size, bool are_flat) {
  op.require(shape.cols <= max_flat_elements, "the rows have %lld columns, the limit is %lld", shape.cols,
             max_flat_elements);
  const bool whole_packs = shape.cols % pack_size == 0;
  if constexpr (Width::cols != 0) {
    choose_aligned<Width>(op, shape.cols, pack_size);
    op.require(are_flat || !whole_packs, "fixed_width needs contiguous matrices that are aligned to 16 bytes");
  }
  if (!are_flat || (!whole_packs && shape.cols > max_flat_elements / pack_size)) return 0;
  index_t rows = shape.rows;
  while (rows * shape.cols % pack_size != 0) --rows;
  return rows;
}

/// Returns the number of blocks.
template <class Width, class Formula, class Arch>
index_t launch_flat(call<Arch>& op, extents shape, index_t flat_rows, const Formula& formula) {
  constexpr int size = Formula::pack_size;
  index_t blocks = 0;
  const auto launch_rows = [&](auto is_aligned, index_t first, index_t last, index_t pitch) {
    const index_t row_step = pitch % size == 0 ? 1 : size;
    const index_t most_rows = max_flat_elements / pitch / row_step * row_step;
    for (; first < last; first += most_rows) {
      const index_t elements = smaller(last - first, most_rows) * pitch;
      const flat_band band{static_cast<std::uint32_t>(elements), static_cast<int>(shape.cols),
                           divisor(static_cast<std::uint32_t>(pitch))};
      const launch_shape grid{ceil_div(elements, flat_threads * Formula::lines * size), flat_threads,
                              bytes_of<device::team_scratch>};
      const flat_kernel<Formula, decltype(is_aligned)::value> kernel{formula.from(first, blocks), band};
      op.launch(grid, kernel);
      blocks += grid.blocks;
    }
  };
  if (!op.ready() || shape.cols == 0) return 0;
  launch_rows(std::true_type{}, 0, flat_rows, shape.cols);
  if constexpr (Width::cols == 0 || Width::cols % size != 0) {
    launch_rows(std::false_type{}, flat_rows, shape.rows, round_up(shape.cols, size));
  }
  return blocks;
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
