// Another order for the blocks of a tile grid: down a band of columns, and then down the next.
//
// It is for a formula that reads each row of its input several times, in rows of the result that lie far apart. In
// address order every such read would come from memory. A band of the input stays in the last-level cache instead.
// The formula has `column_bands` among its needs, and `band_cols()`, a power of two.
#pragma once

#include "output_needs.hpp"
#include "tile_grid.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

template <class Formula>
inline constexpr bool runs_in_bands = needs_of<Formula>().any(output_needs::column_bands);

template <class Formula>
index_t cols_in_band([[maybe_unused]] const Formula& formula, index_t cols) {
  if constexpr (runs_in_bands<Formula>) {
    return smaller<index_t>(formula.band_cols(), cols);
  } else {
    return cols;
  }
}

template <class Kernel>
struct banded_kernel {
  static constexpr int max_threads = Kernel::max_threads;
  static constexpr int min_blocks = Kernel::min_blocks;

  Kernel inner;
  std::uint32_t row_tiles;
  std::uint32_t band_tiles;  ///< across
  std::uint32_t whole_bands;
  divisor band_blocks;
  divisor across_whole;
  divisor across_rest;

  FUSEDOPS_DEVICE void operator()(index_t block) const {
    const std::uint32_t band = band_blocks.quotient(static_cast<std::uint32_t>(block));
    const std::uint32_t in_band = band_blocks.remainder(static_cast<std::uint32_t>(block));
    const divisor across = band < whole_bands ? divisor(across_whole) : divisor(across_rest);
    inner(across.quotient(in_band) * row_tiles + band * band_tiles + across.remainder(in_band));
  }
};

/// What to launch for a kernel with a `formula`, a `shape` and a `grid` of `blocks`.
template <class Kernel>
auto in_order(const Kernel& kernel, [[maybe_unused]] index_t blocks) {
  if constexpr (runs_in_bands<decltype(Kernel::formula)>) {
    const auto tiles_for = [&](index_t cols) {
      return static_cast<std::uint32_t>(ceil_div(cols, kernel.grid.tile_cols));
    };
    const std::uint32_t row_tiles = tiles_for(kernel.shape.cols);
    const std::uint32_t band_tiles = tiles_for(cols_in_band(kernel.formula, kernel.shape.cols));
    return banded_kernel<Kernel>{kernel,
                                 row_tiles,
                                 band_tiles,
                                 row_tiles / band_tiles,
                                 divisor(static_cast<std::uint32_t>(blocks) / row_tiles * band_tiles),
                                 divisor(band_tiles),
                                 divisor(larger(row_tiles % band_tiles, 1U))};
  } else {
    return kernel;
  }
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
