// The portable kernels' tuning. A tiling has:
//
//   strips         of 16 lines in a wave. A second one halves the reads of shared memory for each product.
//   width          positions in a step
//   holds_lines    the lines wait in registers, and not in shared memory
//   stages         backward: buffers for the positions
//   column_parts   backward: blocks that share the columns of a tile's gradients, and each compute all of its scores
//
// Each is the fastest of those tried on Hopper that spills on no target. AMD's follow from its limits alone.
#pragma once

#include "../../../../arch/call.hpp"
#include "../rule_list.hpp"
#include "staged_heads.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

inline constexpr int attention_waves = 4;

/// The size that kernels are compiled for. Those of large heads can be halved.
constexpr int staged_size(int size, int other_size) {
  return round_up(size, larger(size, other_size) <= 128 ? 32 : 64);
}

template <class Arch, class Rules, int HeadSize, int ValueSize>
struct tiling_limits {
  /// A lane then has half as many sums and twice the registers, but there is less shared memory.
  static constexpr bool is_amd = Arch::made_by == arch::vendor::amd;
  /// Rules and dropout need registers of their own.
  static constexpr bool is_bare = rule_facts<Rules>::is_plain && rule_facts<Rules>::dropouts == 0;

  /// What all of the vendor's targets have, so that code for one runs on the later ones.
  static constexpr int shared_bytes = is_amd ? arch::gfx90a::shared_bytes : arch::sm89::shared_bytes;

  static constexpr int head_bytes = staged_row_bytes(HeadSize);
  static constexpr int pair_bytes = head_bytes + staged_row_bytes(ValueSize);

  /// With `line_bytes` for each line, and `positions` rows of both tensors.
  static constexpr bool fits(int strips, int line_bytes, int positions) {
    const int lines = attention_waves * 16 * strips;
    const int passing = lines * staged_row_bytes(larger(HeadSize, ValueSize));
    return larger(passing, lines * line_bytes + positions * pair_bytes) <= shared_bytes;
  }
};

template <class Arch, class Rules, int HeadSize, int ValueSize>
struct forward_tiling {
  using limits = tiling_limits<Arch, Rules, HeadSize, ValueSize>;
  static constexpr bool holds_lines = limits::is_amd;
  static constexpr int line_bytes = holds_lines ? 0 : limits::head_bytes;
  static constexpr int strips = limits::is_bare && ValueSize <= 128 && limits::fits(2, line_bytes, 64) ? 2 : 1;
  static constexpr int width = (limits::is_bare || ValueSize <= 128) && limits::fits(strips, line_bytes, 64) ? 64 : 32;
};

template <class Arch, class Rules, int HeadSize, int ValueSize, bool OfQueries>
struct backward_tiling {
  using limits = tiling_limits<Arch, Rules, HeadSize, ValueSize>;
  static constexpr bool is_small = HeadSize + ValueSize <= 128;
  static constexpr int columns = OfQueries ? HeadSize : HeadSize + ValueSize;
  static constexpr int column_parts = columns > (limits::is_bare ? 320 : 256) ? 2 : 1;
  static constexpr bool holds_lines = limits::is_amd || (limits::is_bare && HeadSize + ValueSize + columns <= 384);
  static constexpr int strips = limits::is_bare && is_small && (OfQueries || limits::is_amd) ? 2 : 1;
  static constexpr int usual_width = rule_facts<Rules>::is_plain && is_small && strips == 1 ? 64 : 32;
  static constexpr int width =
      columns / column_parts > (rule_facts<Rules>::is_plain ? 256 : 224) && !limits::is_amd ? 16 : usual_width;
  static constexpr int stages = limits::fits(strips, holds_lines ? 0 : limits::pair_bytes, 2 * width) ? 2 : 1;
};

template <class Arch>
struct bias_gradient_tiling {
  static constexpr bool holds_lines = Arch::made_by == arch::vendor::amd;
  static constexpr int strips = 1;
  static constexpr int width = 32;
};

template <class Kernel, class Arch>
bool require_attention_code(call<Arch>& op) {
  if (!has_code<Arch, Kernel>(op.facts())) {
    op.fail(status_code::unsupported_device, "the code for device %d has no matrix instruction", op.facts().device);
  }
  return op.ok();
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
