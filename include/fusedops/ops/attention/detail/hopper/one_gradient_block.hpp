// The shared memory of a kernel that computes one gradient, and the thread that fills it.
//
// Each side has a *scoring* tile, of q or k, and a *valuing* one, of dout or v. Those of the block's own tokens wait
// in a slot. Those of the other side have a ring each: the gradient sums over one of them, and the other is let go
// sooner.
#pragma once

#include "kernel.hpp"
#include "staged_terms.hpp"

#if defined(FUSEDOPS_BACKEND_CUDA)
FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

enum class gradient_of : std::uint8_t { q, k, v };

template <class Block>
class one_gradient_attender;

template <class Problem, int Size, int ValueSize, gradient_of Which>
struct one_gradient_block {
  using inputs = decltype(Problem::in);
  using value_type = typename inputs::value_type;
  using attender = one_gradient_attender<one_gradient_block>;
  static constexpr bool of_queries = Which == gradient_of::q;
  static constexpr bool of_values = Which == gradient_of::v;
  static constexpr int size = Size;
  static constexpr int value_size = ValueSize;
  static constexpr int result_size = of_values ? ValueSize : Size;
  static constexpr int step_tokens = rule_facts<typename inputs::rules_type>::is_plain ? 64 : 32;

  using own_scoring_tile = head_tile<value_type, owned_tokens, Size>;
  using own_valuing_tile = head_tile<value_type, owned_tokens, of_values ? 0 : ValueSize>;  ///< dv needs no v
  using result_tile = head_tile<value_type, owned_tokens, result_size>;                     ///< parked over those
  using summed_tile = head_tile<value_type, step_tokens, result_size>;
  using passing_tile = head_tile<value_type, step_tokens, of_values ? Size : ValueSize>;
  using terms_type = staged_terms<step_tokens>;

  static constexpr int own_bytes = own_scoring_tile::bytes + own_valuing_tile::bytes;
  static constexpr int first_summed = larger(own_bytes, result_tile::bytes);
  static constexpr int first_passing = first_summed + 2 * summed_tile::bytes;
  static constexpr int passing_stages = smaller((attention_panel_bytes - first_passing) / passing_tile::bytes, 2);
  static constexpr int first_terms = first_passing + passing_stages * passing_tile::bytes;
  static constexpr int control = first_terms + 2 * terms_type::bytes;
  static constexpr int shared_bytes = control + 1024;

  struct plan_type {
    head_map own_scoring, own_valuing, summed, passing, result;
    Problem work;
    attention_schedule schedule;
  };

  const plan_type& plan;
  int base;

  FUSEDOPS_DEVICE own_scoring_tile own_scoring() const { return {base}; }
  FUSEDOPS_DEVICE own_valuing_tile own_valuing() const { return {base + own_scoring_tile::bytes}; }
  FUSEDOPS_DEVICE result_tile result() const { return {base}; }
  FUSEDOPS_DEVICE summed_tile summed(int stage) const { return {base + first_summed + stage * summed_tile::bytes}; }
  FUSEDOPS_DEVICE passing_tile passing(int stage) const { return {base + first_passing + stage * passing_tile::bytes}; }
  /// They come and go with the summed tile.
  FUSEDOPS_DEVICE terms_type terms(int stage) const { return {base + first_terms + stage * terms_type::bytes}; }

  FUSEDOPS_DEVICE stage_ring slot_ring() const { return {base + control, 1}; }
  FUSEDOPS_DEVICE stage_ring summed_ring() const { return {base + control + 64, 2}; }
  FUSEDOPS_DEVICE stage_ring passing_ring() const { return {base + control + 128, passing_stages}; }
  FUSEDOPS_DEVICE attention_tile& tile() const { return *at_place<attention_tile>(base + control + 256); }

  /// How many heads of the other side read one of the block's own.
  FUSEDOPS_DEVICE int group() const { return of_queries ? 1 : plan.work.in.group; }

  FUSEDOPS_DEVICE void initialize() const {
    for (const head_map* map : {&plan.own_scoring, &plan.summed, &plan.passing}) prefetch_map(map->boxes);
    for (const stage_ring& ring : {slot_ring(), summed_ring(), passing_ring()})
      ring.initialize_for_threads(1, attending_threads);
  }

  FUSEDOPS_DEVICE void feed(int warp) const {
    if (warp != 0) return;
    stage_ring summing = summed_ring();
    stage_ring passing_by = passing_ring();
    for (stage_ring slot = slot_ring();; slot.advance()) {
      const attention_tile drawn = plan.schedule.template next<of_queries, step_tokens>(plan.work.in);
      const bool has_steps = drawn.steps.begin < drawn.steps.end;
      slot.await_free();
      tile() = drawn;
      slot.filled().arrive_expecting(has_steps ? own_bytes : 0);
      if (drawn.sequence < 0) return;
      if (!has_steps) continue;
      const sequence_span own = of_queries ? drawn.queries : drawn.keys;
      const sequence_span other = of_queries ? drawn.keys : drawn.queries;
      own_scoring().load(plan.own_scoring, own, drawn.head, drawn.first, slot.filled());
      if constexpr (!of_values) own_valuing().load(plan.own_valuing, own, drawn.head, drawn.first, slot.filled());
      const int read_head = of_queries ? drawn.head / plan.work.in.group : drawn.head;
      for_each_step<step_tokens>(drawn.steps, read_head, group(), [&](int first, int head) {
        summing.await_free();
        summing.filled().arrive_expecting(summed_tile::bytes + (of_queries ? 0 : terms_type::bytes));
        summed(summing.stage()).load(plan.summed, other, head, first, summing.filled());
        if constexpr (!of_queries) terms(summing.stage()).load(plan.work, other, head, first, summing.filled());
        summing.advance();
        passing_by.await_free();
        passing_by.filled().arrive_expecting(passing_tile::bytes);
        passing(passing_by.stage()).load(plan.passing, other, head, first, passing_by.filled());
        passing_by.advance();
      });
    }
  }
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
#endif
