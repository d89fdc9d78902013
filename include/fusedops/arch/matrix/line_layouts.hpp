// How a wave holds 16 *lines* of a product whose sums become a factor of the next product without leaving their lanes.
// Along a line the positions come in tiles of 16, and a lane has `per_tile` sums of each tile.
//
//   line(lane, slot)              one of the lane's `lines` lines
//   slot(i)                       which of them sum i is in
//   first(lane) + step(i)         its position along that line
//   steps_below(x)                how many of the lane's sums in a line have a step below x
//   near, far                     the lanes that share a line differ in these bits
#pragma once

#include "../backend.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// The rows of `mma.sync` and `wgmma`.
struct mma_lines {
  static constexpr int lanes = 32;
  static constexpr int lines = 2;
  static constexpr int per_tile = 8;
  static constexpr int near = 1;
  static constexpr int far = 2;

  FUSEDOPS_DEVICE static int line(int lane, int slot) { return lane / 4 + 8 * slot; }
  FUSEDOPS_DEVICE static int first(int lane) { return 2 * (lane % 4); }
  FUSEDOPS_DEVICE static constexpr int slot(int i) { return i / 2 % 2; }
  FUSEDOPS_DEVICE static constexpr int step(int i) { return 8 * (i / 4) + i % 2; }
  FUSEDOPS_DEVICE static constexpr int steps_below(int x) { return 2 * (x >> 3) + smaller(x & 7, 2); }
};

/// The columns of MFMA.
struct mfma_lines {
  static constexpr int lanes = 64;
  static constexpr int lines = 1;
  static constexpr int per_tile = 4;
  static constexpr int near = 16;
  static constexpr int far = 32;

  FUSEDOPS_DEVICE static int line(int lane, int /*slot*/) { return lane % 16; }
  FUSEDOPS_DEVICE static int first(int lane) { return 4 * (lane / 16); }
  FUSEDOPS_DEVICE static constexpr int slot(int /*i*/) { return 0; }
  FUSEDOPS_DEVICE static constexpr int step(int i) { return 16 * (i / 4) + i % 4; }
  FUSEDOPS_DEVICE static constexpr int steps_below(int x) { return 4 * (x >> 4) + smaller(x & 15, 4); }
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
