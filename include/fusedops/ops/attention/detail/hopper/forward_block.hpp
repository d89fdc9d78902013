// The shared memory of the forward pass, and the thread that fills it. Queries wait in a slot, keys and values in
// rings.
#pragma once

#include "kernel.hpp"

#if defined(FUSEDOPS_BACKEND_CUDA)
FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

template <class Block>
class forward_attender;

/// The most keys of a step for which two stages fit shared memory, and its scores the registers that rules leave.
constexpr int forward_step_keys(int size, int value_size, bool is_plain) {
  const int free_bytes = attention_panel_bytes - 2 * owned_tokens * larger(size, value_size);
  const int registers = is_plain ? 176 : 152;
  int keys = is_plain ? 128 : 64;
  while (4 * keys * (size + value_size) > free_bytes || value_size / 2 + 3 * keys / 4 > registers) keys -= 32;
  return keys;
}

template <class Problem, int Size, int ValueSize>
struct hopper_forward_block {
  using inputs = decltype(Problem::in);
  using value_type = typename inputs::value_type;
  using attender = forward_attender<hopper_forward_block>;
  static constexpr int size = Size;
  static constexpr int value_size = ValueSize;
  static constexpr int step_keys =
      forward_step_keys(Size, ValueSize, rule_facts<typename inputs::rules_type>::is_plain);

  using query_tile = head_tile<value_type, owned_tokens, Size>;
  using out_tile = head_tile<value_type, owned_tokens, ValueSize>;  ///< parked over the queries
  using key_tile = head_tile<value_type, step_keys, Size>;
  using value_tile = head_tile<value_type, step_keys, ValueSize>;

  static constexpr int slot_bytes = larger(query_tile::bytes, out_tile::bytes);
  static constexpr int stage_bytes = key_tile::bytes + value_tile::bytes;
  static constexpr int slots = 2 * (slot_bytes + stage_bytes) <= attention_panel_bytes ? 2 : 1;
  static constexpr int stages = smaller((attention_panel_bytes - slots * slot_bytes) / stage_bytes, 4);
  static constexpr int control = slots * slot_bytes + stages * stage_bytes;
  static constexpr int shared_bytes = control + 1024;

  struct plan_type {
    head_map q, k, v, out;
    Problem work;
    attention_schedule schedule;
  };

  const plan_type& plan;
  int base;

  FUSEDOPS_DEVICE query_tile queries(int slot) const { return {base + slot * slot_bytes}; }
  FUSEDOPS_DEVICE key_tile keys(int stage) const { return {base + slots * slot_bytes + stage * stage_bytes}; }
  FUSEDOPS_DEVICE value_tile values(int stage) const { return {keys(stage).place + key_tile::bytes}; }

  FUSEDOPS_DEVICE stage_ring slot_ring() const { return {base + control, slots}; }
  FUSEDOPS_DEVICE stage_ring key_ring() const { return {base + control + 64, stages}; }
  FUSEDOPS_DEVICE stage_ring value_ring() const { return {base + control + 128, stages}; }
  FUSEDOPS_DEVICE attention_tile& tile_in(int slot) const {
    return at_place<attention_tile>(base + control + 256)[slot];
  }

  FUSEDOPS_DEVICE void initialize() const {
    for (const head_map* map : {&plan.q, &plan.k, &plan.v, &plan.out}) prefetch_map(map->boxes);
    slot_ring().initialize_for_threads(1, attending_threads);
    key_ring().initialize_for_threads(1, attending_threads / 32);
    value_ring().initialize_for_threads(1, attending_threads / 32);
  }

  FUSEDOPS_DEVICE void feed(int warp) const {
    if (warp != 0) return;
    stage_ring slot = slot_ring();
    stage_ring key = key_ring();
    stage_ring value = value_ring();
    for (;; slot.advance()) {
      const attention_tile tile = plan.schedule.template next<true, step_keys>(plan.work.in);
      slot.await_free();
      tile_in(slot.stage()) = tile;
      if (tile.steps.begin == tile.steps.end) {
        slot.filled().arrive();
        if (tile.sequence < 0) return;
        continue;
      }
      slot.filled().arrive_expecting(query_tile::bytes);
      queries(slot.stage()).load(plan.q, tile.queries, tile.head, tile.first, slot.filled());
      const int key_head = tile.head / plan.work.in.group;
      FUSEDOPS_NO_UNROLL
      for (int step = tile.steps.begin; step < tile.steps.end; ++step, key.advance(), value.advance()) {
        key.await_free();
        key.filled().arrive_expecting(key_tile::bytes);
        keys(key.stage()).load(plan.k, tile.keys, key_head, step * step_keys, key.filled());
        value.await_free();
        value.filled().arrive_expecting(value_tile::bytes);
        values(value.stage()).load(plan.v, tile.keys, key_head, step * step_keys, value.filled());
      }
    }
  }
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
#endif
