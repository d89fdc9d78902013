// The tile skeleton, for work that needs columns as well as rows: a block has 128 columns of 128 rows.
//
// A formula has its `output_needs` as `needs`, `min_blocks`, and `operator()(const Place&)`. tile.hpp has the place.
#pragma once

#include "../bands.hpp"
#include "../width_policy.hpp"
#include "tile.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

enum tile_kind : std::uint8_t { tile_misaligned, tile_aligned, tile_and_mirror_aligned };

template <class Formula, int Kind>
struct tile_kernel {
  using place = tile_place<Kind != tile_misaligned, Kind == tile_and_mirror_aligned>;
  static constexpr int max_threads = tile_threads;
  static constexpr int min_blocks = Formula::min_blocks - (Kind == tile_misaligned ? 1 : 0);  // it copies cells

  Formula formula;
  extents shape;
  tile_grid grid;

  FUSEDOPS_DEVICE void operator()(index_t block) const {
    formula(place{shape, grid.row(block, 0), grid.col(block, 0)});
  }
};

template <class Width, class Formula, class Arch>
void launch_tiles(call<Arch>& op, extents shape, const Formula& formula) {
  constexpr bool stores_mirror = Formula::needs.any(output_needs::mirrored_packs);
  const bool aligned = choose_aligned<Width>(op, shape.cols, cell_cols);
  const bool mirror_aligned = stores_mirror && shape.rows % cell_cols == 0 && !op.has_misaligned_mirror();
  if (!op.ready()) return;
  const auto launch = [&](auto kind) {
    constexpr int shared_bytes = Formula::needs.any(output_needs::whole_tile) ? mirror_bytes : share_down_bytes;
    for_each_grid(op, shape, tile_cols, tile_cols, [&](index_t blocks, const tile_grid& grid) {
      op.launch({blocks, tile_threads, shared_bytes},
                in_order(tile_kernel<Formula, decltype(kind)::value>{formula, shape, grid}, blocks));
    });
  };
  // A fixed width says nothing of the rows, which are the mirror's width.
  if constexpr (stores_mirror && Width::cols % cell_cols == 0) {
    if (aligned && mirror_aligned) return launch(std::integral_constant<int, tile_and_mirror_aligned>{});
  }
  with_kernel_kind<Width, Width::cols % cell_cols == 0 ? tile_aligned : tile_misaligned, 2>(
      aligned ? tile_aligned : tile_misaligned, launch);
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
