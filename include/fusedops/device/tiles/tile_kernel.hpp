// The tile skeleton, for work that needs columns as well as rows: a block has 128 columns of up to 128 rows.
//
// A formula has its `output_needs` as `needs`, `min_blocks`, and `operator()(const Place&)`. tile.hpp has the place.
#pragma once

#include "../width_policy.hpp"
#include "tile.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

enum tile_kind : std::uint8_t { tile_misaligned, tile_aligned, tile_and_mirror_aligned };

template <class Formula, int Kind>
struct tile_kernel {
  using place = tile_place<cell_lines_for(Formula::needs), Kind != tile_misaligned, Kind == tile_and_mirror_aligned>;
  static constexpr int max_threads = tile_threads;
  static constexpr int min_blocks = Formula::min_blocks - (Kind == tile_misaligned ? 1 : 0);  // it copies cells

  Formula formula;
  extents shape;
  index_t tiles_per_row;

  FUSEDOPS_DEVICE void operator()(index_t block) const {
    const index_t tile_row = block / tiles_per_row;
    formula(place{shape, tile_row * place::tile_rows, (block - tile_row * tiles_per_row) * tile_cols});
  }
};

template <class Width, class Formula, class Arch>
void launch_tiles(call<Arch>& op, extents shape, const Formula& formula) {
  constexpr bool stores_mirror = Formula::needs.any(output_needs::mirrored_packs);
  const bool aligned = choose_aligned<Width>(op, shape.cols, cell_cols);
  const bool mirror_aligned = stores_mirror && shape.rows % cell_cols == 0 && !op.has_misaligned_mirror();
  if (!op.ready() || shape.rows == 0 || shape.cols == 0) return;
  // A fixed width says nothing of the rows, which are the mirror's width.
  using policy = std::conditional_t<stores_mirror, any_width, Width>;
  with_kernel_kind<policy, Width::cols % cell_cols == 0 ? tile_aligned : tile_misaligned, stores_mirror ? 3 : 2>(
      !aligned ? tile_misaligned : (mirror_aligned ? tile_and_mirror_aligned : tile_aligned), [&](auto kind) {
        using kernel = tile_kernel<Formula, decltype(kind)::value>;
        const index_t tiles_per_row = ceil_div(shape.cols, tile_cols);
        op.launch({ceil_div(shape.rows, kernel::place::tile_rows) * tiles_per_row, tile_threads,
                   Formula::needs.any(output_needs::mirrored_tile) ? mirror_bytes : share_down_bytes},
                  kernel{formula, shape, tiles_per_row});
      });
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
