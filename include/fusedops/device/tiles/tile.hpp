// A tile of a matrix in a block's registers: 16 x 16 threads, each with a cell of 8 x 8.
//
// The 16 lanes across a tile hold neighbouring packs, as in any other kernel, so a line can go to any output's `store`.
// A transposed tile has the same form, so one output type serves both directions.
#pragma once

#include "../cell.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

inline constexpr int cell_cols = 8;
inline constexpr int tile_cells = 16;                     ///< in each direction
inline constexpr int tile_cols = tile_cells * cell_cols;  ///< and rows
inline constexpr int tile_threads = tile_cells * tile_cells;

/// Shared memory for `mirrored` or `read_by_halves`, and for `share_down`.
inline constexpr int mirror_bytes = tile_threads * cell_cols * 16;
inline constexpr int share_down_bytes = tile_threads * cell_cols * bytes_of<float>;

FUSEDOPS_DEVICE int cell_across() { return device::thread_index() & (tile_cells - 1); }
FUSEDOPS_DEVICE int cell_down() { return device::thread_index() >> 4; }

/// `MirrorAligned` is `Aligned` for the outputs that take the transpose.
template <bool Aligned, bool MirrorAligned>
struct tile_place : cell_place<cell_cols, cell_cols, Aligned> {
  extents shape;
  index_t first_row;  ///< of the tile
  index_t first_col;

  FUSEDOPS_DEVICE tile_place(extents whole, index_t row, index_t col)
      : cell_place<cell_cols, cell_cols, Aligned>(whole, row + index_t{cell_down()} * cell_cols,
                                                  col + index_t{cell_across()} * cell_cols, cell_across(), tile_cells),
        shape(whole),
        first_row(row),
        first_col(col) {}

  /// A few lines of the cell, from `first` on.
  template <int Lines>
  FUSEDOPS_DEVICE cell_place<cell_cols, Lines, Aligned> part(int first) const {
    return {shape, this->at(first).row, this->at(first).col, cell_across(), tile_cells};
  }

  FUSEDOPS_DEVICE tile_place<MirrorAligned, Aligned> mirrored() const {
    return {{shape.cols, shape.rows}, first_col, first_row};
  }
};

/// A cell of floats from a formula that needs most of the registers. `read_part` gives two lines at a time, and each
/// half of the cell collects in shared memory, where a rolled loop can index it.
template <class Place, class ReadPart>
FUSEDOPS_DEVICE cell<pack<float, cell_cols>, cell_cols> read_by_halves(const Place& place, ReadPart read_part) {
  constexpr int half = cell_cols / 2;
  auto* own = device::shared<words<4>>(0, 2 * half * tile_threads) + device::thread_index();
  const auto chunk = [&](int line, int side) { return own + index_t{2 * line + side} * tile_threads; };
  cell<pack<float, cell_cols>, cell_cols> values{};
  FUSEDOPS_NO_UNROLL
  for (int first = 0; first < cell_cols; first += half) {
    FUSEDOPS_NO_UNROLL
    for (int line = 0; line < half; line += 2) {
      const auto part = read_part(place.template part<2>(first + line));
      FUSEDOPS_UNROLL
      for (int i = 0; i < 4; ++i) store_words(chunk(line + i / 2, i % 2), words_from<4>(part.line[i / 2], i % 2 * 4));
    }
    FUSEDOPS_UNROLL
    for (int line = 0; line < half; ++line) {
      const words<4> left = load_words<4>(chunk(line, 0));
      const words<4> right = load_words<4>(chunk(line, 1));
      values.line[line] = values.line[half + line];
      FUSEDOPS_UNROLL
      for (int i = 0; i < cell_cols; ++i)
        values.line[half + line].word[i] = i < 4 ? left.word[i % 4] : right.word[i % 4];
    }
  }
  return values;
}

/// Publishes `Count` values of each thread, and returns them all, thread by thread. The whole block must call it.
template <int Count>
FUSEDOPS_DEVICE float* share_down(const floats<Count>& own) {
  float* all = device::shared<float>(0, tile_threads * Count);
  device::sync_block();  // an earlier output may still be reading
  store_aligned(all + index_t{Count} * device::thread_index(), to_pack<float>(own));
  device::sync_block();
  return all;
}

/// Transposes 8 x 8 elements of any size in registers, by swapping ever larger blocks across the diagonal.
template <class Line>
FUSEDOPS_DEVICE void transpose_in_place(cell<Line, cell_cols>& values) {
  FUSEDOPS_UNROLL
  for (int level = 0; level < 3; ++level) {
    const int step = 1 << level;
    const int bits = step * bytes_of<Line>;
    FUSEDOPS_UNROLL
    for (int pair = 0; pair < cell_cols * Line::word_count; ++pair) {
      const int line = pair / Line::word_count;
      const int word = pair % Line::word_count;
      if ((line & step) != 0 || (word & (bits / 32)) != 0) continue;
      std::uint32_t& upper = values.line[line].word[word + bits / 32];
      std::uint32_t& lower = values.line[line + step].word[word];
      const std::uint32_t stays = bits < 32 ? ~0U / ((1U << (bits % 32)) + 1) : 0;
      const std::uint32_t rises = bits < 32 ? (lower & stays) << (bits % 32) : lower;
      lower = bits < 32 ? ((upper >> (bits % 32)) & stays) | (lower & ~stays) : upper;
      upper = (upper & stays) | rises;
    }
  }
}

/// The calling thread's cell of the transposed tile. The whole block must call it.
template <class Line>
FUSEDOPS_DEVICE cell<Line, cell_cols> mirrored(cell<Line, cell_cols> values) {
  constexpr int chunk = chunk_words<Line>;
  auto* chunks = device::shared<words<chunk>>(0, cell_cols * tile_threads);
  // The exclusive or spreads both a row and a column of cells over the banks.
  const int skewed = cell_across() ^ cell_down();
  FUSEDOPS_UNROLL
  for (int first = 0; first < Line::word_count; first += chunk) {
    device::sync_block();
    FUSEDOPS_UNROLL
    for (int line = 0; line < cell_cols; ++line) {
      store_words(chunks + (line * tile_threads + cell_down() * tile_cells + skewed),
                  words_from<chunk>(values.line[line], first));
    }
    device::sync_block();
    FUSEDOPS_UNROLL
    for (int line = 0; line < cell_cols; ++line) {
      const auto part = load_words<chunk>(chunks + (line * tile_threads + cell_across() * tile_cells + skewed));
      FUSEDOPS_UNROLL
      for (int i = 0; i < chunk; ++i) values.line[line].word[first + i] = part.word[i];
    }
  }
  transpose_in_place(values);
  return values;
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
