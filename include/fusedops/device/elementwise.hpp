// The element-wise skeleton: one thread, one cell of a pack or a few, no loop.
//
// With so few registers a multiprocessor holds all the threads it can, which keeps enough loads in flight, and short
// blocks in address order are what the memory system serves fastest.
//
// A formula has `pack_size`, `lines`, and `operator()(const cell_place&)`, which lanes without elements call too. One
// that loads too little to fill the memory system asks for several lines. One with a quantizing output has its `needs`.
#pragma once

#include "bands.hpp"
#include "cell.hpp"
#include "width_policy.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

template <class Formula, bool Aligned>
struct elementwise_kernel {
  static constexpr int max_threads = 256;
  static constexpr int min_blocks = min_blocks_of<Formula>;
  static constexpr int lines = Aligned ? Formula::lines : 1;  // misaligned loads branch, and so cannot overlap
  static constexpr int size = Formula::pack_size;

  Formula formula;
  extents shape;
  int lane_shift;  ///< a block is a tile of 2^lane_shift packs by as many rows as fit
  tile_grid grid;

  FUSEDOPS_DEVICE void operator()(index_t block) const {
    const int lanes = 1 << lane_shift;
    const int lane = device::thread_index() & (lanes - 1);
    const index_t row = grid.row(block, (device::thread_index() >> lane_shift) * lines);
    const index_t col = grid.col(block, lane * size);
    const int in_wave = lane & (device::wave_size() - 1);
    if (grid.col(block, (lane - in_wave) * size) >= shape.cols) return;  // the whole wave is past the end of the row
    formula(cell_place<size, lines, Aligned>(shape, row, col, in_wave, smaller(lanes, device::wave_size())));
  }
};

template <class Width, class Formula, class Arch>
void launch_elementwise(call<Arch>& op, extents shape, bool aligned, const Formula& formula) {
  if (!op.ready()) return;
  with_kernel_kind<Width, Width::cols % Formula::pack_size == 0 ? 1 : 0, 2>(aligned ? 1 : 0, [&](auto is_aligned) {
    using kernel = elementwise_kernel<Formula, decltype(is_aligned)::value == 1>;
    const index_t packs = ceil_div(cols_in_band(formula, shape.cols), Formula::pack_size);
    const int lane_shift =
        ceil_log2(clamped<index_t>(packs, needs_of<Formula>().lanes(Formula::pack_size), kernel::max_threads));
    for_each_grid(op, shape, (kernel::max_threads >> lane_shift) * kernel::lines, Formula::pack_size << lane_shift,
                  [&](index_t blocks, const tile_grid& grid) {
                    op.launch({blocks, kernel::max_threads},
                              in_order(kernel{formula, shape, lane_shift, grid}, blocks));
                  });
  });
}

/// For a call that launches nothing before it.
template <class Width, class Formula, class Arch>
void launch_elementwise(call<Arch>& op, extents shape, const Formula& formula) {
  launch_elementwise<Width>(op, shape, choose_aligned<Width>(op, shape.cols, Formula::pack_size), formula);
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
