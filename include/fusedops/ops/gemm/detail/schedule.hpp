// Which tile of the result a resident worker computes next. Both main loops use it.
//
// Tiles are numbered group by group. Those of a group go down bands of a few tile rows, so that the tiles that run
// together share both factors in the cache. Groups make tiles unequal, so their workers draw numbers from a counter.
// No sum depends on who computes it.
#pragma once

#include "../../../arch/backend.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// The axis that group sizes divide. With `none` there may still be groups: equal parts of the depth.
enum class grouping : std::uint8_t { none, rows, depth };

/// Written on the device before each grouped product.
struct group_table {
  int* starts;       ///< [listed groups + 1], within the axis
  int* tile_starts;  ///< [listed groups + 1], in rows of tiles
  std::uint32_t* drawn;
};

struct alignas(16) product_tile {
  int first_row;
  int rows;  ///< 0 when no tile is left
  int first_col;
  int group;
  int depth_begin, depth_end;

  FUSEDOPS_DEVICE bool has_depth() const { return depth_end > depth_begin; }

  /// Where the first step starts. Rows in memory that run along the depth are read from aligned positions.
  template <bool AlongDepth>
  FUSEDOPS_DEVICE int first_depth(int step_depth) const {
    return AlongDepth && has_depth() ? depth_begin & -step_depth : depth_begin;
  }
};

struct tile_schedule {
  grouping axis;
  int groups;
  int rows, cols, depth;  ///< the grouped axis counts all groups, and the others one
  int part_depth;         ///< of each group, with `grouping::none`
  bool skips_empty_groups;
  bool covers_unused_rows;  ///< as one more group, without depth
  group_table table;

  int tile_rows, tile_cols;
  int granule_shift;  ///< a tile starts at a multiple of this power of two, from its group's start
  int band_rows;
  int workers;

  FUSEDOPS_HOST_DEVICE int listed_groups() const { return groups + (covers_unused_rows ? 1 : 0); }

  /// A bound for groups of rows, and else exact.
  [[nodiscard]] index_t most_tiles() const {
    const index_t down = ceil_div<index_t>(rows, tile_rows);
    const index_t all_down =
        axis == grouping::rows ? smaller<index_t>(down + listed_groups() - 1, rows) : down * groups;
    return all_down * ceil_div(cols, tile_cols);
  }

  /// One thread of a worker calls it, with `number` at -1 the first time.
  FUSEDOPS_DEVICE product_tile next(int worker, int& number) const {
    product_tile tile{};
    do {
      if (number < 0) {
        number = worker;
      } else {
        number = workers + (axis == grouping::none ? number : static_cast<int>(atomic_increment(table.drawn)));
      }
      tile = numbered(number);
    } while (skips_empty_groups && tile.rows != 0 && !tile.has_depth());
    return tile;
  }

 private:
  FUSEDOPS_DEVICE static int divide(int a, int b) {
    return static_cast<int>(static_cast<std::uint32_t>(a) / static_cast<std::uint32_t>(b));
  }

  FUSEDOPS_DEVICE product_tile numbered(int number) const {
    const int across = divide(cols + tile_cols - 1, tile_cols);
    const int tile_row = divide(number, across);
    product_tile tile{0, rows, 0, 0, 0, depth};
    int tiles_above = 0;
    int down = 0;
    if (axis == grouping::rows) {
      if (tile_row >= table.tile_starts[listed_groups()]) return {};
      tile.group = group_of(tile_row);
      if (tile.group == groups) tile.depth_end = 0;
      tiles_above = table.tile_starts[tile.group];
      down = table.tile_starts[tile.group + 1] - tiles_above;
      tile.first_row = table.starts[tile.group];
      tile.rows = table.starts[tile.group + 1] - tile.first_row;
    } else {
      down = divide(rows + tile_rows - 1, tile_rows);
      tile.group = divide(tile_row, down);
      if (tile.group >= groups) return {};
      tiles_above = tile.group * down;
      if (axis == grouping::depth) {
        tile.depth_begin = table.starts[tile.group];
        tile.depth_end = table.starts[tile.group + 1];
      } else {
        tile.depth_begin = tile.group * part_depth;
        tile.depth_end = tile.depth_begin + smaller(part_depth, depth - tile.depth_begin);
      }
    }
    const int band_top = divide(tile_row - tiles_above, band_rows) * band_rows;
    const int band_height = smaller(band_rows, down - band_top);
    const int in_band = number - (tiles_above + band_top) * across;
    const int tile_col = divide(in_band, band_height);
    tile.first_col = tile_col * tile_cols;
    take_share(tile, band_top + in_band - tile_col * band_height, down);
    return tile;
  }

  /// The last group that starts at or before the row, which is never an empty one.
  FUSEDOPS_DEVICE int group_of(int tile_row) const {
    int low = 0;
    FUSEDOPS_NO_UNROLL
    for (int high = listed_groups(); high - low > 1;) {
      const int middle = low + (high - low) / 2;
      const bool is_later = table.tile_starts[middle] > tile_row;
      high = is_later ? middle : high;
      low = is_later ? low : middle;
    }
    return low;
  }

  /// Narrows a group's rows to one of `parts` nearly equal shares. A thin last tile would wait for memory instead.
  FUSEDOPS_DEVICE void take_share(product_tile& tile, int part, int parts) const {
    const int granules = (tile.rows + (1 << granule_shift) - 1) >> granule_shift;
    const int least = divide(granules, parts);
    const int longer_parts = granules - least * parts;
    const int skipped = (part * least + smaller(part, longer_parts)) << granule_shift;
    tile.first_row += skipped;
    tile.rows = smaller(tile.rows - skipped, (least + (part < longer_parts ? 1 : 0)) << granule_shift);
  }
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
