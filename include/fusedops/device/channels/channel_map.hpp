// The skeleton for element-wise formulas with terms for each channel. A block has one batch of one tile, and no loop.
//
// A formula has `pack_size`, `line_bytes` (what it loads for a pack), `survey()` of its tensors, a type `terms`, and
// `operator()(batch, tile)`, which starts its loads and then looks its terms up.
#pragma once

#include "../../arch/call.hpp"
#include "line_batch.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

template <class Formula>
inline constexpr line_counts mapped_lines{Formula::line_bytes, channel_tuning::mapping_bytes};

template <class Formula, bool InPlanes, bool Aligned>
struct channel_map_kernel {
  static constexpr int max_threads = channel_tuning::threads;
  static constexpr int min_blocks = channel_tuning::resident_blocks;
  static constexpr int lines = mapped_lines<Formula>.of(Aligned);
  using tile_type = channel_tile<Formula::pack_size, InPlanes>;

  Formula formula;
  channel_grid grid;

  [[nodiscard]] launch_shape shape() const {
    return {grid.tiles * grid.batches, max_threads, tile_type::template table_bytes<typename Formula::terms>(grid)};
  }

  FUSEDOPS_DEVICE void operator()(index_t block) const {
    const tile_type tile(grid, channel_tuning::maps_in_reverse ? grid.tiles * grid.batches - 1 - block : block);
    const line_batch<Formula::pack_size, lines, Aligned, InPlanes> batch(tile, tile.part);
    formula(batch, tile);
  }
};

template <bool InPlanes, class Formula, class Arch>
void launch_channel_map(call<Arch>& op, const Formula& formula) {
  if (!op.ready()) return;
  const auto launch = [&](const auto& kernel) { op.launch(kernel.shape(), kernel); };
  for (const channel_grid& grid : channel_plan(formula.survey(), InPlanes, mapped_lines<Formula>)) {
    if (grid.is_aligned) {
      launch(channel_map_kernel<Formula, InPlanes, true>{formula, grid});
    } else {
      launch(channel_map_kernel<Formula, InPlanes, false>{formula, grid});
    }
  }
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
