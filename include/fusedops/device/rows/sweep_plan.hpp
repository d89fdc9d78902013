// Tuning of the sweep skeleton: its kernel, grid, stages and workspace.
#pragma once

#include "../../arch/call.hpp"
#include "pacing.hpp"
#include "run_buffer.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

enum sweep_kind : std::uint8_t { sweep_aligned, sweep_misaligned, sweep_wide, sweep_kind_count };

inline constexpr int sweep_slots = 4;

/// Per block and per multiprocessor: each thread then has 128 registers, half of them for two sums of 32 columns.
inline constexpr int sweep_threads = 512;

/// The tensors of a formula, as bytes per pack. One that it does not have is zero.
struct sweep_needs {
  int pack_size;
  int sums;
  int written;
  int streamed[3];
  int resident[2];
  int least_lanes;  ///< of a team, for an output with blocks

  [[nodiscard]] constexpr int streamed_bytes() const { return streamed[0] + streamed[1] + streamed[2]; }

  /// Whether rows of `packs` get the register kernels on every target.
  [[nodiscard]] constexpr bool always_fit(index_t packs) const {
    const index_t bytes = round_up(packs, 128) * (streamed_bytes() + resident[0] + resident[1]);
    return packs <= index_t{sweep_slots} * sweep_threads && bytes + 4096 <= arch::sm89::shared_bytes;
  }

  /// Shared memory of one wave, for one stage and for the resident vectors.
  FUSEDOPS_HOST_DEVICE int stage_bytes(int wave_size, int runs, bool aligned) const {
    return buffer_bytes(streamed, wave_size, runs, aligned);
  }
  FUSEDOPS_HOST_DEVICE int resident_bytes(int wave_size, int runs, bool aligned) const {
    return buffer_bytes(resident, wave_size, runs, aligned);
  }

 private:
  template <int Count>
  FUSEDOPS_HOST_DEVICE static int buffer_bytes(const int (&tensors)[Count], int wave_size, int runs, bool aligned) {
    int bytes = 0;
    for (const int pack_bytes : tensors) bytes += wave_buffer_bytes(pack_bytes, sweep_slots, wave_size, runs, aligned);
    return bytes;
  }
};

struct sweep_plan {
  sweep_kind kind;
  row_layout layout;
  int stages;
  int turn_nanoseconds;
  int shared_bytes;
  index_t groups;  ///< clusters in the grid, and so partial rows
  index_t partial_stride;

  [[nodiscard]] launch_shape shape() const {
    return {groups * layout.cluster_blocks, layout.threads, shared_bytes, layout.cluster_blocks};
  }
};

/// The grid does not depend on `aligned`, so neither does the workspace, which is sized before there are pointers.
inline sweep_plan plan_sweep(const device_facts& facts, int multiprocessors, extents shape, const sweep_needs& needs,
                             bool aligned) {
  const int packs = packs_in_row(shape, needs.pack_size);
  const auto block_bytes = [&](const row_layout& layout, int stages, bool is_aligned) {
    const int runs = layout.runs_per_wave(facts.wave_size);
    const int bytes = layout.threads / facts.wave_size *
                      (needs.resident_bytes(facts.wave_size, runs, is_aligned) +
                       stages * needs.stage_bytes(facts.wave_size, runs, is_aligned));
    const int finish_bytes = layout.block_rows > 1 ? layout.threads * needs.pack_size * bytes_of<float> : 0;
    return team_scratch_bytes + larger(facts.async_copy ? bytes : 0, finish_bytes);
  };
  const auto room = [&](int blocks) {
    return smaller(facts.multiprocessor_shared_bytes / blocks - block_shared_overhead, facts.block_shared_bytes);
  };

  sweep_plan plan{};
  plan.partial_stride = index_t{packs} * needs.pack_size;
  int cluster_blocks = ceil_pow2(ceil_div(packs, sweep_slots * sweep_threads));
  // A block that would be alone on its multiprocessor without filling it is better split in two.
  if (cluster_blocks > 1 && 2 * cluster_blocks <= facts.cluster_blocks &&
      ceil_div(packs, sweep_slots * cluster_blocks) <= sweep_threads * 5 / 8) {
    cluster_blocks *= 2;
  }
  int blocks = 0;
  if (cluster_blocks <= facts.cluster_blocks) {
    // Fewer than eight lanes would each copy a part of a cache line.
    const int lanes =
        larger(ceil_div(packs, sweep_slots * cluster_blocks), larger(smaller(packs, 8), needs.least_lanes));
    plan.layout = lay_out_rows(shape, needs.pack_size, lanes, facts.wave_size, cluster_blocks, 256);
    // Short rows share a block. A smaller one always fits, which `always_fit` relies on.
    if (block_bytes(plan.layout, 1, false) > room(1)) {
      plan.layout = lay_out_rows(shape, needs.pack_size, lanes, facts.wave_size, cluster_blocks, 128);
    }
    blocks = sweep_threads / plan.layout.threads;
    while (blocks > 0 && block_bytes(plan.layout, 1, false) > room(blocks)) --blocks;
  }
  if (blocks > 0) {
    plan.kind = aligned ? sweep_aligned : sweep_misaligned;
    plan.stages = 2;
    while (block_bytes(plan.layout, plan.stages, aligned) > room(blocks)) --plan.stages;
    plan.shared_bytes = block_bytes(plan.layout, plan.stages, aligned);
  } else {
    blocks = 1;
    plan.kind = sweep_wide;
    plan.layout = lay_out_rows(shape, needs.pack_size, max_block_threads, facts.wave_size, 1, 0);
    plan.shared_bytes = team_scratch_bytes;
  }
  // A large cluster must fit one group of multiprocessors, and the groups' remainders stay empty.
  const int usable = plan.layout.cluster_blocks > 2 ? multiprocessors * 7 / 8 : multiprocessors;
  plan.groups = smaller<index_t>(larger(usable * blocks / plan.layout.cluster_blocks, 1), plan.layout.row_groups());
  if (plan.groups > 0 && plan.kind != sweep_wide) {
    const index_t turn_rows = plan.groups * plan.layout.block_rows;
    plan.turn_nanoseconds = turn_nanoseconds(
        facts, turn_rows * plan.layout.whole_packs * (needs.streamed_bytes() + needs.written), shape.rows / turn_rows);
  }
  return plan;
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
