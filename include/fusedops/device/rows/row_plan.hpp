// Tuning of the row skeleton: which kernel a width gets, and over how many threads.
#pragma once

#include "run_buffer.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

enum row_kind : std::uint8_t { parked_aligned, parked_misaligned, held_aligned, held_misaligned, held_eager };

constexpr bool is_aligned(int kind) { return kind != parked_misaligned && kind != held_misaligned; }

inline constexpr int held_slots = 4;
inline constexpr int max_row_threads = 512;

/// What the plan needs to know of a formula.
struct row_needs {
  bool keeps_row;       ///< false for a single pass
  bool fits_registers;  ///< false when it needs so many itself that a row in shared memory is faster at every width

  [[nodiscard]] constexpr int kinds() const { return fits_registers ? held_eager + 1 : held_aligned; }
};

struct row_plan {
  row_kind kind;
  row_layout layout;
  int buffer_slots;  ///< in shared memory
  int wave_bytes;

  row_plan(row_kind chosen, const row_layout& rows, int slots, int wave_size)
      : kind(chosen),
        layout(rows),
        buffer_slots(slots),
        wave_bytes(wave_buffer_bytes(16, slots, wave_size, rows.runs_per_wave(wave_size), is_aligned(chosen))) {}

  [[nodiscard]] launch_shape shape(int wave_size) const {
    return {layout.row_groups() * layout.cluster_blocks(), layout.threads,
            team_scratch_bytes + layout.threads / wave_size * wave_bytes, layout.cluster_blocks()};
  }
};

constexpr row_kind row_kind_for(index_t packs, bool aligned, row_needs needs) {
  if (needs.fits_registers && packs <= index_t{held_slots} * max_row_threads) {
    return aligned ? held_aligned : held_misaligned;
  }
  return aligned ? parked_aligned : parked_misaligned;
}

inline row_plan plan_rows(const device_facts& facts, extents shape, int pack_size, bool aligned, row_needs needs) {
  const int packs = static_cast<int>(ceil_div(clamped<index_t>(shape.cols, 0, max_row_cols), pack_size));
  const row_kind kind = row_kind_for(packs, aligned, needs);
  if (kind >= held_aligned) {
    // Fewer than four lanes would each read a part of a 64-byte segment.
    const int lanes = larger(ceil_div(packs, held_slots), smaller(packs, 4));
    const row_layout layout = lay_out_rows(shape, pack_size, lanes, facts.wave_size, 1, 128);
    // Both kernels add in the same order, so this choice may depend on the batch.
    const bool is_small = layout.row_groups() <= index_t{facts.multiprocessors} * 512 / layout.threads;
    return {aligned && is_small ? held_eager : kind, layout, aligned ? 0 : held_slots, facts.wave_size};
  }
  constexpr int block_packs = 4096;
  const int cluster_blocks =
      needs.keeps_row ? smaller(ceil_pow2(ceil_div(packs, block_packs)), facts.cluster_blocks) : 1;
  const int lanes = smaller(ceil_div(packs, 8 * cluster_blocks), max_row_threads);
  const row_layout layout = lay_out_rows(shape, pack_size, lanes, facts.wave_size, cluster_blocks, 128);
  const int room = (facts.block_shared_bytes - team_scratch_bytes) / (16 * layout.threads) - (aligned ? 0 : 1);
  return {kind, layout, needs.keeps_row ? smaller(layout.slots, room) : 0, facts.wave_size};
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
