// NVIDIA's tile: four `mma.sync` of 16 x 8 by 32 bytes, fed by `ldmatrix`. `Unit` has those two instructions.
#pragma once

#include "../backend.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

template <class Unit>
struct mma_tile {
  static constexpr int lanes = 32;
  static constexpr int sums_per_lane = 8;
  struct fragment {
    words<4> half[2];
  };

  /// The two waves take tiles in turn, so that they share the work of a short group.
  template <class Staged>
  FUSEDOPS_DEVICE static int line(int half, int tile, int x) {
    return 32 * tile + 16 * half + x;
  }

  FUSEDOPS_DEVICE static int sum_row(int lane, int i) { return lane / 4 + 8 * (i / 2 % 2); }
  FUSEDOPS_DEVICE static int sum_col(int lane, int i) { return 8 * (i / 4) + 2 * (lane % 4) + i % 2; }

  /// With one of the `Parts`, this and `multiply` take only the first 32 bytes of depth.
  template <class Staged, bool IsRows, int Parts = 2>
  FUSEDOPS_DEVICE static fragment load(int place, int half, int tile) {
    // Each eight lanes name one quarter, in the order in which the instruction wants its registers.
    const int lane = device::thread_index() & (lanes - 1);
    const int x = 8 * (IsRows ? lane / 8 % 2 : lane / 16);
    const int first_byte = 16 * (IsRows ? lane / 16 : lane / 8 % 2);
    fragment loaded{};
    FUSEDOPS_UNROLL
    for (int part = 0; part < Parts; ++part) {
      // Whole eights of rows are added apart, or the compiler keeps a swizzled address for each.
      const int eights = Staged::along_depth ? line<Staged>(0, tile, 0) : 16 * part;
      const int offset =
          eights * Staged::row_bytes +
          (Staged::along_depth ? Staged::offset(line<Staged>(half, 0, x) + lane % 8, 32 * part + first_byte)
                               : Staged::offset(first_byte / 2 + lane % 8, 2 * line<Staged>(half, tile, x)));
      loaded.half[part] = Unit::template load_matrices<!Staged::along_depth>(place + offset);
    }
    return loaded;
  }

  template <class A, class B, int Parts = 2>
  FUSEDOPS_DEVICE static void multiply(const fragment& rows, const fragment& cols, float* sums) {
    FUSEDOPS_UNROLL
    for (int part = 0; part < Parts; ++part) {
      const words<4>& b = cols.half[part];
      Unit::template multiply<A, B>(rows.half[part], {{b.word[0], b.word[1]}}, sums);
      Unit::template multiply<A, B>(rows.half[part], {{b.word[2], b.word[3]}}, sums + 4);
    }
  }
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
