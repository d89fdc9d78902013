// Tuning of the row skeleton: which kernel a width gets, and over how many threads.
#pragma once

#include "run_buffer.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

enum row_kind : std::uint8_t { parked_aligned, parked_misaligned, held_lean, held_eager };

inline constexpr int max_row_threads = 512;

/// How many instructions and registers a formula takes beside its row.
enum class formula_cost : std::uint8_t {
  light,   ///< can afford the fixed cost of a thread for only two packs, and holding its vectors
  medium,  ///< needs four packs a thread, and holds its vectors only in a small call
  heavy,   ///< is faster with the row in shared memory, at every width
};

/// What the plan needs to know of a formula.
struct row_needs {
  bool keeps_row;  ///< false for a single pass
  formula_cost cost;
  int least_lanes = 1;  ///< of a team, for an output with blocks
  int kept_rows = 1;    ///< two, if a second matrix of the same element size is parked beside the input
  int most_held_packs = 4 * max_row_threads;  ///< in a row; never more than this default
  int parked_packs = 6;                       ///< for each thread, where the width allows it
  bool has_vectors = true;                    ///< per-column ones, which a small call loads early

  [[nodiscard]] constexpr int kinds() const {
    if (cost == formula_cost::heavy) return held_lean;
    return cost == formula_cost::light || has_vectors ? held_eager + 1 : held_eager;
  }
  [[nodiscard]] constexpr int held_slots(int kind) const {
    return kind == held_eager && cost == formula_cost::light ? 2 : 4;
  }
};

struct row_plan {
  row_kind kind;
  row_layout layout;
  int parked_slots;
  int wave_bytes;

  row_plan(row_kind chosen, const row_layout& rows, int slots, int wave_size, int kept_rows = 1)
      : kind(chosen),
        layout(rows),
        parked_slots(slots),
        wave_bytes(kept_rows * wave_buffer_bytes(16, slots, wave_size, rows.runs_per_wave(wave_size),
                                                 chosen != parked_misaligned)) {}

  [[nodiscard]] launch_shape shape(int wave_size) const {
    return {layout.row_groups() * layout.cluster_blocks, layout.threads,
            team_scratch_bytes + layout.threads / wave_size * wave_bytes, layout.cluster_blocks};
  }
};

constexpr row_kind row_kind_for(index_t packs, bool aligned, row_needs needs) {
  if (!aligned) return parked_misaligned;
  if (needs.cost == formula_cost::heavy || packs > needs.most_held_packs) return parked_aligned;
  // Two packs a thread lose when they leave much of the second or third wave idle.
  const bool fills_waves = packs <= 64 || packs % 64 == 0 || packs > 256;
  return needs.cost == formula_cost::light && packs <= 512 && fills_waves ? held_eager : held_lean;
}

inline row_plan plan_held_rows(const device_facts& facts, extents shape, int pack_size, row_kind kind,
                               row_needs needs) {
  const int packs = packs_in_row(shape, pack_size);
  // Fewer than four lanes would each read a part of a 64-byte segment.
  const int lanes = larger(ceil_div(packs, needs.held_slots(kind)), larger(smaller(packs, 4), needs.least_lanes));
  const row_layout layout = lay_out_rows(shape, pack_size, lanes, facts.wave_size, 1, 128);
  // With four slots both kernels add in the same order, so this choice may depend on the batch.
  const bool is_small = layout.row_groups() <= index_t{facts.multiprocessors} * 512 / layout.threads;
  return {needs.cost == formula_cost::medium && needs.has_vectors && is_small ? held_eager : kind, layout, 0,
          facts.wave_size};
}

inline row_plan plan_parked_rows(const device_facts& facts, extents shape, int pack_size, row_kind kind,
                                 row_needs needs) {
  const int packs = packs_in_row(shape, pack_size);
  const auto packs_that_fit = [&](int blocks) {
    return (facts.multiprocessor_shared_bytes / blocks - block_shared_overhead - team_scratch_bytes) /
               (16 * needs.kept_rows) -
           max_row_threads;
  };
  // Blocks that share a multiprocessor overlap one's loads with another's arithmetic. Three are best, but two are
  // better than a cluster, whose blocks all wait for the slowest.
  int cluster_blocks = 1;
  if (needs.keeps_row && packs > packs_that_fit(2)) {
    cluster_blocks = smaller(ceil_pow2(ceil_div(packs, packs_that_fit(3))), facts.cluster_blocks);
  }
  const int block_packs = ceil_div(packs, cluster_blocks);
  const int resident_threads = needs.cost == formula_cost::heavy ? 1024 : 1280;
  const int resident_blocks = !needs.keeps_row || block_packs <= packs_that_fit(4) ? 4
                              : block_packs <= packs_that_fit(3)                   ? 3
                                                                                   : 2;
  const int most_lanes =
      smaller(resident_threads / resident_blocks / facts.wave_size * facts.wave_size, max_row_threads);
  const int lanes = clamped(ceil_div(block_packs, needs.parked_packs), needs.least_lanes, most_lanes);
  const row_layout layout = lay_out_rows(shape, pack_size, lanes, facts.wave_size, cluster_blocks, 128);
  // A slot less leaves room for the overhangs of misaligned slices.
  const int room = (facts.block_shared_bytes - team_scratch_bytes) / (16 * needs.kept_rows * layout.threads) - 1;
  return {kind, layout, needs.keeps_row ? smaller(layout.slots, room) : 0, facts.wave_size, needs.kept_rows};
}

inline row_plan plan_rows(const device_facts& facts, extents shape, int pack_size, bool aligned, row_needs needs) {
  const row_kind kind = row_kind_for(packs_in_row(shape, pack_size), aligned, needs);
  return (kind >= held_lean ? plan_held_rows : plan_parked_rows)(facts, shape, pack_size, kind, needs);
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
