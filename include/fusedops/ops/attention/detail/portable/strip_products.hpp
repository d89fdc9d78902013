// What the portable kernels are made of. A block of four waves owns some *lines* (queries, or keys) and meets the other
// side's *positions* a few at a time. Each wave has its own strips of 16 lines, so no sum crosses waves.
#pragma once

#include "../../../../arch/matrix/chained_tile.hpp"
#include "../score_strip.hpp"
#include "staged_heads.hpp"
#include "tiling.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

template <class Arch, class T, class Tiling>
struct strip_products {
  using tile = chained_tile<matrix_tile<Arch>>;
  using layout = typename tile::layout;
  using fragment = words<4>;
  static constexpr int depth = tile::depth;
  static constexpr int threads = attention_waves * layout::lanes;
  static constexpr int max_threads = multiplies<Arch, T> ? threads : threads_without_code;
  static constexpr int strips = Tiling::strips;
  static constexpr int lines = attention_waves * 16 * strips;
  static constexpr int width = Tiling::width;

  template <int Size>
  using position_loader = head_loader<T, width, Size, threads, Arch::async_copy>;

  /// What lines and results need at the start of shared memory, on their way in or out.
  template <int HeadSize, int ValueSize>
  static constexpr int passing_bytes = staged_row_bytes(larger(HeadSize, ValueSize)) * lines;

  /// A wave's sums for `Count` positions or columns.
  template <int Count>
  struct sums {
    static constexpr int count = Count / 16 * layout::per_tile;
    float of[strips][count];
  };

  /// Scores as a factor of the second product.
  struct weights {
    fragment of[strips][width / depth];
  };

  struct line_values {
    floats<layout::lines> of[strips];
  };

  FUSEDOPS_DEVICE static int lane() { return device::thread_index() & (layout::lanes - 1); }

  /// Within the block's lines.
  FUSEDOPS_DEVICE static int first_line(int strip) {
    return 16 * (strips * static_cast<int>(static_cast<unsigned>(device::thread_index()) / layout::lanes) + strip);
  }
  FUSEDOPS_DEVICE static int line(int strip, int slot) { return first_line(strip) + layout::line(lane(), slot); }

  /// The block's lines of one tensor. They stay in shared memory, or with `holds_lines` only pass through its start.
  template <int Size>
  class own_lines {
   public:
    using loader = head_loader<T, lines, Size, threads, Arch::async_copy>;
    static constexpr int lasting_bytes = Tiling::holds_lines ? 0 : loader::bytes;

    /// The lines are ready after the next `await_copies`.
    FUSEDOPS_DEVICE own_lines(int place, const head_rows<const T>& from) : place_(place) {
      loader(from).load(place, from.rows);
      if constexpr (Tiling::holds_lines) {
        await_copies();
        FUSEDOPS_UNROLL
        for (int i = 0; i < strips * Size / depth; ++i) held_[i] = staged(i % strips, i / strips);
        device::sync_block();
      }
    }

    /// With the `width` rows at `place`.
    FUSEDOPS_DEVICE sums<width> products(int place) const {
      sums<width> result{};
      FUSEDOPS_UNROLL
      for (int step = 0; step < Size / depth; ++step) {
        fragment own[strips];
        FUSEDOPS_UNROLL
        for (int strip = 0; strip < strips; ++strip)
          own[strip] = Tiling::holds_lines ? held_[step * strips + strip] : staged(strip, step);
        FUSEDOPS_UNROLL
        for (int i = 0; i < width / 16; ++i) {
          const fragment other =
              tile::template load_positions<row_bytes>(place + 16 * i * row_bytes + 2 * depth * step);
          FUSEDOPS_UNROLL
          for (int strip = 0; strip < strips; ++strip)
            tile::template multiply<T>(own[strip], other, result.of[strip] + i * layout::per_tile);
        }
      }
      return result;
    }

   private:
    static constexpr int row_bytes = loader::row_bytes;

    FUSEDOPS_DEVICE fragment staged(int strip, int step) const {
      return tile::template load_lines<row_bytes>(place_ + first_line(0) * row_bytes + 16 * strip * row_bytes +
                                                  2 * depth * step);
    }

    int place_;
    fragment held_[strips * Size / depth];
  };

  FUSEDOPS_DEVICE static void await_copies() {
    async_commit();
    async_wait<0>();
    device::sync_block();
  }

  FUSEDOPS_DEVICE static void round_strip(const sums<width>& scores, int strip, weights& rounded) {
    constexpr int count = bytes_of<fragment> / bytes_of<T>;
    FUSEDOPS_UNROLL
    for (int step = 0; step < width / depth; ++step) {
      floats<count> values;
      FUSEDOPS_UNROLL
      for (int i = 0; i < count; ++i) values[i] = scores.of[strip][step * count + i];
      rounded.of[strip][step] = bit_cast<fragment>(to_pack<T>(values));
    }
  }

  /// Adds the weighted sums of `width` staged rows of `Size`. `place` is that of their first column to be summed.
  template <int Size, int Cols>
  FUSEDOPS_DEVICE static void add_weighted(const weights& by, int place, sums<Cols>& to) {
    constexpr int row_bytes = staged_row_bytes(Size);
    FUSEDOPS_UNROLL
    for (int step = 0; step < width / depth; ++step) {
      FUSEDOPS_UNROLL
      for (int i = 0; i < Cols / 16; ++i) {
        const fragment other =
            tile::template load_columns<row_bytes>(place + depth * step * row_bytes + 64 * (i / 2), i % 2);
        FUSEDOPS_UNROLL
        for (int strip = 0; strip < strips; ++strip)
          tile::template multiply<T>(by.of[strip][step], other, to.of[strip] + i * layout::per_tile);
      }
    }
  }

  /// Multiplies by `factor_of(strip, slot)`, and stores through the start of shared memory. The whole block calls it.
  template <int Cols, class Factor>
  FUSEDOPS_DEVICE static void store(const sums<Cols>& from, Factor factor_of, const head_rows<T>& to, int storage) {
    device::sync_block();
    FUSEDOPS_UNROLL
    for (int strip = 0; strip < strips; ++strip) {
      FUSEDOPS_UNROLL
      for (int i = 0; i < sums<Cols>::count / 2; ++i) {
        const int step = i / layout::per_tile;
        const int pair = i % layout::per_tile;
        const int slot = layout::slot(tile::pair_sum(pair, 0));
        const float* own = from.of[strip] + 2 * layout::per_tile * step;
        const float factor = factor_of(strip, slot);
        const floats<2> values{{own[tile::pair_sum(pair, 0)] * factor, own[tile::pair_sum(pair, 1)] * factor}};
        const int offset = line(strip, slot) * staged_row_bytes(Cols) + 64 * step + 2 * tile::pair_column(lane(), pair);
        *at_place<std::uint32_t>(shared_place(0) + offset) = to_pack<T>(values).word[0];
      }
    }
    device::sync_block();
    store_staged_rows<lines, Cols, threads>(shared_place(0), to, storage);
  }
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
