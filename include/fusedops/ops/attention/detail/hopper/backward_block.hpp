// The shared memory of the backward pass, and the threads that serve it: one loads, and two add patches of dq to the
// workspace. Keys and values wait in a slot, and queries, dout and their terms in a ring.
#pragma once

#include "dq_patches.hpp"
#include "kernel.hpp"
#include "staged_terms.hpp"

#if defined(FUSEDOPS_BACKEND_CUDA)
FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

template <class Block>
class backward_attender;

template <class Problem, int Size>
struct hopper_backward_block {
  using inputs = decltype(Problem::in);
  using value_type = typename inputs::value_type;
  using attender = backward_attender<hopper_backward_block>;
  static constexpr int size = Size;
  static constexpr int step_queries = 2 * dq_patches::floats_each / Size;

  using key_tile = head_tile<value_type, owned_tokens, Size>;
  using query_tile = head_tile<value_type, step_queries, Size>;
  using terms_type = staged_terms<step_queries>;
  using exchange_tile = head_tile<value_type, owned_tokens, 128>;  ///< dS; at the end of a tile, dk and dv

  static constexpr int slots = 128 / Size;
  static constexpr int stages = 2;
  static constexpr int first_stage = slots * 2 * key_tile::bytes;
  static constexpr int first_exchange = first_stage + stages * 2 * query_tile::bytes;
  static constexpr int first_patch = first_exchange + 2 * exchange_tile::bytes;
  static constexpr int first_terms = first_patch + 2 * dq_patches::bytes_each;
  static constexpr int control = first_terms + stages * terms_type::bytes;
  static constexpr int shared_bytes = control + 1024;

  struct plan_type {
    head_map q, k, v, dout, dk, dv;
    Problem work;
    attention_schedule schedule;
    dq_patches patches;
  };

  const plan_type& plan;
  int base;

  FUSEDOPS_DEVICE key_tile keys(int slot) const { return {base + slot * 2 * key_tile::bytes}; }
  FUSEDOPS_DEVICE key_tile values(int slot) const { return {keys(slot).place + key_tile::bytes}; }
  FUSEDOPS_DEVICE query_tile queries(int stage) const { return {base + first_stage + stage * 2 * query_tile::bytes}; }
  FUSEDOPS_DEVICE query_tile d_outs(int stage) const { return {queries(stage).place + query_tile::bytes}; }
  FUSEDOPS_DEVICE exchange_tile exchange(int parity) const {
    return {base + first_exchange + parity * exchange_tile::bytes};
  }
  FUSEDOPS_DEVICE int patch(int group) const { return base + first_patch + group * dq_patches::bytes_each; }
  FUSEDOPS_DEVICE terms_type terms(int stage) const { return {base + first_terms + stage * terms_type::bytes}; }

  FUSEDOPS_DEVICE stage_ring slot_ring() const { return {base + control, slots}; }
  FUSEDOPS_DEVICE stage_ring query_ring() const { return {base + control + 64, stages}; }
  FUSEDOPS_DEVICE stage_ring patch_ring(int group) const { return {base + control + 128 + 16 * group, 1}; }
  FUSEDOPS_DEVICE attention_tile& tile_in(int slot) const {
    return at_place<attention_tile>(base + control + 256)[slot];
  }

  FUSEDOPS_DEVICE void initialize() const {
    for (const head_map* map : {&plan.q, &plan.k, &plan.v, &plan.dout, &plan.dk, &plan.dv}) prefetch_map(map->boxes);
    slot_ring().initialize_for_threads(1, attending_threads + 2);
    query_ring().initialize_for_threads(1, attending_threads);
    for (int group = 0; group < 2; ++group) patch_ring(group).initialize_for_threads(warpgroup_threads, 1);
  }

  FUSEDOPS_DEVICE void feed(int warp) const {
    if (warp == 0) load();
    if (warp >= 2) add_patches(warp - 2);
  }

 private:
  /// A tile is drawn only when it is nearly due: the next one, in another block, cannot get ahead of it.
  FUSEDOPS_DEVICE void load() const {
    stage_ring slot = slot_ring();
    stage_ring ring = query_ring();
    for (;; slot.advance()) {
      const attention_tile tile = plan.schedule.template next<false, step_queries>(plan.work.in);
      const auto announce = [&](int bytes) {
        slot.await_free();
        tile_in(slot.stage()) = tile;
        slot.filled().arrive_expecting(bytes);
      };
      if (tile.steps.begin == tile.steps.end) {
        announce(0);
        if (tile.sequence < 0) return;
        continue;
      }
      const auto load_keys = [&] {
        announce(2 * key_tile::bytes);
        keys(slot.stage()).load(plan.k, tile.keys, tile.head, tile.first, slot.filled());
        values(slot.stage()).load(plan.v, tile.keys, tile.head, tile.first, slot.filled());
      };
      bool needs_keys = slots == 1;  // a single slot comes free later than a stage
      if (!needs_keys) load_keys();
      for_each_step<step_queries>(tile.steps, tile.head, plan.work.in.group, [&](int first, int head) {
        load_step(ring, tile.queries, first, head);
        if (needs_keys) load_keys();
        needs_keys = false;
      });
    }
  }

  FUSEDOPS_DEVICE void load_step(stage_ring& ring, const sequence_span& span, int first, int head) const {
    ring.await_free();
    ring.filled().arrive_expecting(2 * query_tile::bytes + terms_type::bytes);
    queries(ring.stage()).load(plan.q, span, head, first, ring.filled());
    d_outs(ring.stage()).load(plan.dout, span, head, first, ring.filled());
    terms(ring.stage()).load(plan.work, span, head, first, ring.filled());
    ring.advance();
  }

  /// The first key tile to reach a patch stores it, so the sums need no zeroing.
  FUSEDOPS_DEVICE void add_patches(int group) const {
    stage_ring ring = patch_ring(group);
    for (stage_ring slot = slot_ring();; slot.advance()) {
      slot.await_filled();
      const attention_tile tile = tile_in(slot.stage());
      slot.release_if(true, slot.stage());
      if (tile.sequence < 0) return;
      if (tile.steps.begin == tile.steps.end) continue;
      const visible_band band = plan.work.in.band(tile.queries.length, tile.keys.length);
      for_each_step<step_queries>(tile.steps, tile.head, plan.work.in.group, [&](int first, int head) {
        const int earlier =
            tile.first / owned_tokens - band.keys_of({first, first + step_queries}).begin / owned_tokens;
        const index_t index =
            dq_patches::index<Size>(plan.work.in, tile.queries.sample, head, tile.queries.padded_start + first) + group;
        const write_counter counter{plan.patches.counters + index};
        float* sums = plan.patches.sums + index * dq_patches::floats_each;
        while (earlier > 0 && !counter.has_reached(static_cast<std::uint32_t>(earlier))) {
        }
        ring.await_filled();
        if (earlier == 0) {
          store_run(sums, dq_patches::bytes_each, patch(group));
        } else {
          add_run(sums, dq_patches::bytes_each, patch(group));
        }
        commit_box_stores();
        await_box_reads<0>();
        ring.release_if(true, 0);
        ring.advance();
        counter.count_stores();
      });
    }
  }
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
#endif
