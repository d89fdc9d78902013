// AMD's tile: MFMA of 16 x 16. `Unit` has the instruction, which takes `Unit::words_of<T>` words a lane.
//
// A lane's 16 bytes are one instruction's operand, or two. With two, the first gets bytes 0-7, 16-23 and so on of the
// depth. Both factors are taken apart alike, so the sum is the same.
#pragma once

#include "../backend.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

template <class Unit>
struct mfma_tile {
  static constexpr int lanes = 64;
  static constexpr int sums_per_lane = 4;
  using fragment = words<4>;

  /// There is no transposing load. So where lines are neighbours in memory, a lane takes four of them at once, one
  /// for each of its tiles.
  template <class Staged>
  FUSEDOPS_DEVICE static int line(int half, int tile, int x) {
    return Staged::along_depth ? 32 * tile + 16 * half + x : 64 * half + 4 * x + tile;
  }

  FUSEDOPS_DEVICE static int sum_row(int lane, int i) { return 4 * (lane / 16) + i; }
  FUSEDOPS_DEVICE static int sum_col(int lane, int /*i*/) { return lane % 16; }

  template <class Staged, bool IsRows>
  FUSEDOPS_DEVICE static fragment load(int place, int half, int tile) {
    const int lane = device::thread_index() % lanes;
    if constexpr (Staged::along_depth) {
      const int offset = Staged::offset(line<Staged>(half, tile, lane % 16), 16 * (lane / 16));
      return load_words<4>(at_place<words<4>>(place + offset));
    } else {
      // The compiler merges these loads with those of the other three tiles.
      const auto element = [&](int depth) {
        const int offset = Staged::offset(8 * (lane / 16) + depth, 2 * line<Staged>(half, 0, lane % 16));
        return load_words<2>(at_place<words<2>>(place + offset)).word[tile / 2] >> (16 * (tile % 2)) & 0xFFFFU;
      };
      fragment loaded;
      FUSEDOPS_UNROLL
      for (int i = 0; i < 4; ++i) loaded.word[i] = element(2 * i) | element(2 * i + 1) << 16;
      return loaded;
    }
  }

  template <class A, class B>
  FUSEDOPS_DEVICE static void multiply(const fragment& rows, const fragment& cols, float* sums) {
    if constexpr (Unit::template words_of<A> == 4) {
      Unit::template multiply<A, B, 4>(rows, cols, sums);
    } else {
      Unit::template multiply<A, B, 2>({{rows.word[0], rows.word[1]}}, {{cols.word[0], cols.word[1]}}, sums);
      Unit::template multiply<A, B, 2>({{rows.word[2], rows.word[3]}}, {{cols.word[2], cols.word[3]}}, sums);
    }
  }
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
