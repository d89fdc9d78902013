// A block for each tile of a matrix, in address order.
#pragma once

#include "../arch/call.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

struct tile_grid {
  index_t first_row;
  std::uint32_t tile_rows;
  std::uint32_t tile_cols;
  divisor tiles_per_row;

  /// Of the element that is `down` and `across` from the corner of the block's tile.
  FUSEDOPS_DEVICE index_t row(index_t block, int down) const {
    const std::uint64_t top = std::uint64_t{tiles_per_row.quotient(static_cast<std::uint32_t>(block))} * tile_rows;
    return first_row + static_cast<index_t>(top + static_cast<std::uint32_t>(down));
  }
  FUSEDOPS_DEVICE index_t col(index_t block, int across) const {
    const std::uint64_t left = std::uint64_t{tiles_per_row.remainder(static_cast<std::uint32_t>(block))} * tile_cols;
    return static_cast<index_t>(left + static_cast<std::uint32_t>(across));
  }
};

/// Calls `launch(blocks, grid)` for as few bands of rows as keep the block numbers 32-bit. No memory holds a single row
/// of 2^31 tiles.
template <class Launch>
void for_each_grid(call_checks& op, extents shape, int tile_rows, int tile_cols, Launch launch) {
  constexpr index_t most_blocks = INT32_MAX;
  const index_t across = ceil_div(shape.cols, tile_cols);
  op.require(across <= most_blocks, "the rows have %lld columns, more than any memory holds", shape.cols);
  for (index_t first = 0; op.ok() && across > 0 && first < shape.rows;) {
    const index_t down = smaller(ceil_div(shape.rows - first, tile_rows), most_blocks / across);
    launch(down * across, tile_grid{first, static_cast<std::uint32_t>(tile_rows), static_cast<std::uint32_t>(tile_cols),
                                    divisor(static_cast<std::uint32_t>(across))});
    first += down * tile_rows;
  }
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
