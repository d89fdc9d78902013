// Matrix tiles for two products in a row, where the sums of the first weigh the rows of a factor of the second without
// leaving their lanes. Factors are 16-bit rows in shared memory, `RowBytes` apart.
//
//   layout                        how sums lie in the lanes: see line_layouts.hpp
//   load_lines, load_positions    16 rows by `depth` elements, for the first product
//   load_columns(place, side)     one half of 32 columns, down `depth` rows, for the second
//   multiply<T>(lines, other, sums)   `lines` may also be a lane's rounded sums of `depth` positions, in their order
//   pair_sum(pair, i)             which of a lane's sums of 32 columns are neighbours
//   pair_column(lane, pair)       the column of the first of them
#pragma once

#include "line_layouts.hpp"
#include "mfma_tile.hpp"
#include "mma_tile.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

template <int RowBytes, bool AlongDepth>
struct unswizzled_rows {
  static constexpr bool along_depth = AlongDepth;
  static constexpr int row_bytes = RowBytes;

  FUSEDOPS_DEVICE static int offset(int row, int byte) { return row * row_bytes + byte; }
};

template <class Tile>
struct chained_tile;

/// Lines are the rows of both products.
template <class Unit>
struct chained_tile<mma_tile<Unit>> {
  using tile = mma_tile<Unit>;
  using layout = mma_lines;
  static constexpr int depth = 16;

  template <int RowBytes>
  FUSEDOPS_DEVICE static words<4> load_lines(int place) {
    return tile::template load<unswizzled_rows<RowBytes, true>, true, 1>(place, 0, 0).half[0];
  }

  template <int RowBytes>
  FUSEDOPS_DEVICE static words<4> load_positions(int place) {
    return tile::template load<unswizzled_rows<RowBytes, true>, false, 1>(place, 0, 0).half[0];
  }

  template <int RowBytes>
  FUSEDOPS_DEVICE static words<4> load_columns(int place, int side) {
    return tile::template load<unswizzled_rows<RowBytes, false>, false, 1>(place + 32 * side, 0, 0).half[0];
  }

  template <class T>
  FUSEDOPS_DEVICE static void multiply(const words<4>& lines, const words<4>& other, float* sums) {
    tile::template multiply<T, T, 1>({{lines, {}}}, {{other, {}}}, sums);
  }

  FUSEDOPS_DEVICE static constexpr int pair_sum(int pair, int i) { return 2 * pair + i; }
  FUSEDOPS_DEVICE static int pair_column(int lane, int pair) { return layout::first(lane) + layout::step(2 * pair); }
};

/// Lines are the columns of both products.
template <class Unit>
struct chained_tile<mfma_tile<Unit>> {
  using tile = mfma_tile<Unit>;
  using layout = mfma_lines;
  static constexpr int depth = 32;

  template <int RowBytes>
  FUSEDOPS_DEVICE static words<4> load_lines(int place) {
    return tile::template load<unswizzled_rows<RowBytes, true>, false>(place, 0, 0);
  }

  template <int RowBytes>
  FUSEDOPS_DEVICE static words<4> load_positions(int place) {
    return load_lines<RowBytes>(place);
  }

  /// The halves are the even and the odd columns, and the compiler merges their loads.
  template <int RowBytes>
  FUSEDOPS_DEVICE static words<4> load_columns(int place, int side) {
    const int lane = device::thread_index() & (layout::lanes - 1);
    const int own = place + layout::first(lane) * RowBytes + 4 * (lane % 16);
    const auto element = [&](int i) {
      return *at_place<std::uint32_t>(own + layout::step(i) * RowBytes) >> (16 * side) & 0xFFFFU;
    };
    words<4> loaded;
    FUSEDOPS_UNROLL
    for (int i = 0; i < 4; ++i) loaded.word[i] = element(2 * i) | element(2 * i + 1) << 16;
    return loaded;
  }

  template <class T>
  FUSEDOPS_DEVICE static void multiply(const words<4>& lines, const words<4>& other, float* sums) {
    tile::template multiply<T, T>(other, lines, sums);
  }

  FUSEDOPS_DEVICE static constexpr int pair_sum(int pair, int i) { return pair + layout::per_tile * i; }
  FUSEDOPS_DEVICE static int pair_column(int lane, int pair) { return 2 * (layout::first(lane) + pair); }
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
