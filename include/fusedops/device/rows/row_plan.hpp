// Tuning of the row skeleton: which kernel a width gets, and over how many threads.
#pragma once

#include "layout.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

enum row_kind : std::uint8_t { held_short, held_long, parked_aligned, parked_misaligned, row_kind_count };

constexpr int held_slots(int kind) { return kind == held_short ? 2 : 4; }

inline constexpr int max_held_threads = 512;

struct row_plan {
  row_kind kind;
  row_layout layout;
  int parked_slots;

  [[nodiscard]] launch_shape shape() const {
    return {layout.row_groups() * layout.cluster_blocks(), layout.threads,
            team_scratch_bytes + parked_slots * layout.threads * 16, layout.cluster_blocks()};
  }
};

constexpr row_kind row_kind_for(index_t packs, bool aligned) {
  if (!aligned) return parked_misaligned;
  if (packs <= 512) return held_short;
  return packs <= 2048 ? held_long : parked_aligned;
}

/// `keeps_row` is false for a formula that makes a single pass.
inline row_plan plan_rows(const device_facts& facts, extents shape, int pack_size, bool aligned, bool keeps_row) {
  const int packs = static_cast<int>(ceil_div(clamped<index_t>(shape.cols, 0, max_row_cols), pack_size));
  const row_kind kind = row_kind_for(packs, aligned);
  if (kind == held_short || kind == held_long) {
    return {kind, lay_out_rows(shape, pack_size, ceil_div(packs, held_slots(kind)), facts.wave_size, 1, 128), 0};
  }
  constexpr int block_packs = 4096;
  const int cluster_blocks = keeps_row ? smaller(ceil_pow2(ceil_div(packs, block_packs)), facts.cluster_blocks) : 1;
  const int lanes = smaller(ceil_div(packs, 4 * cluster_blocks), 512);
  const row_layout layout = lay_out_rows(shape, pack_size, lanes, facts.wave_size, cluster_blocks, 128);
  const int room = (facts.block_shared_bytes - team_scratch_bytes) / (16 * layout.threads);
  return {kind, layout, keeps_row ? smaller(layout.slots, room) : 0};
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
