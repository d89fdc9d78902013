// The checks, plans and launches of the router.
#pragma once

#include "../../../device/total.hpp"
#include "../../../device/width_policy.hpp"
#include "route.hpp"
#include "route_backward.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// With every option, the arrays of one wave then fit the 64 KiB of shared memory that any target has.
inline constexpr index_t max_experts = 2048;

/// Fewer than a whole block when their shared memory would keep other blocks off the multiprocessor.
inline int router_waves(const device_facts& facts, int wave_bytes) {
  return clamped(48 * 1024 / wave_bytes, 1, router_threads / facts.wave_size);
}

/// What multiplies the sum of count * probability.
inline float aux_loss_factor(const moe_router_options& options, extents logits, index_t k) {
  const auto tokens = static_cast<double>(larger<index_t>(logits.rows, 1));
  return static_cast<float>(options.aux_loss_coeff * static_cast<double>(logits.cols) /
                            (static_cast<double>(k) * tokens * tokens));
}

/// Everything about shapes and options that both passes ask.
inline void check_routing(call_checks& op, extents logits, extents experts, const moe_router_options& options) {
  const index_t k = experts.cols;
  op.require(experts.rows == logits.rows, "experts has %lld rows, logits has %lld", experts.rows, logits.rows);
  op.require(logits.cols <= max_experts, "logits has %lld columns, the limit is %lld", logits.cols, max_experts);
  op.require(k >= 1 && k <= logits.cols, "experts has %lld columns, it must have from 1 to the %lld columns of logits",
             k, logits.cols);
  op.require(options.score <= moe_score::sqrt_softplus, "score is %d, which is no moe_score",
             static_cast<int>(options.score));
  op.in_range("scaling_factor", options.scaling_factor, -FLT_MAX, FLT_MAX);
  op.in_range("aux_loss_coeff", options.aux_loss_coeff, 0, FLT_MAX);
  op.require(options.groups >= 1 && logits.cols % options.groups == 0,
             "groups is %d, it must divide the %lld columns of logits", options.groups, logits.cols);
  op.require(options.chosen_groups >= 1 && options.chosen_groups <= smaller<index_t>(options.groups, k),
             "chosen_groups is %d, it must be from 1 to the smaller of %d groups and %lld choices",
             options.chosen_groups, options.groups, k);
  if (!op.ok()) return;
  const index_t candidates = logits.cols / options.groups * options.chosen_groups;
  op.require(k <= candidates, "experts has %lld columns, but the %d chosen_groups hold only %lld experts", k,
             options.chosen_groups, candidates);
  if (is_given(options.expert_bias)) {
    op.require(!is_softmax(options.score), "expert_bias needs the score sigmoid or sqrt_softplus");
    op.same_length("expert_bias", options.expert_bias.size, "logits", logits.cols, "columns");
  }
  if (is_given(options.aux_counts)) {
    op.same_length("aux_counts", options.aux_counts.size, "logits", logits.cols, "columns");
  } else {
    op.require(options.aux_loss_coeff == 0 && !is_given(options.aux_loss),
               "aux_counts is left out, but the auxiliary loss needs it");
  }
}

/// Takes any shapes, so that the size query need not check them.
struct router_plan {
  bool has_aux;
  int experts;
  router_layout layout;
  int waves;
  int wave_tokens;
  index_t blocks;
  workspace_layout workspace;
  std::size_t partials = 0;
  std::size_t probability_sums = 0;

  router_plan(const device_facts& facts, extents logits, index_t k, const moe_router_options& options)
      : has_aux(is_given(options.aux_counts)),
        experts(limited(logits.cols)),
        layout(experts, limited(options.groups), limited(k), has_aux),
        waves(router_waves(facts, 4 * layout.words)),
        // A thousand blocks fill a GPU, and more would only leave more partial rows.
        wave_tokens(has_aux ? static_cast<int>(clamped<index_t>(ceil_div(logits.rows, 1024 * waves), 1, 16)) : 1),
        blocks(ceil_div(larger<index_t>(logits.rows, 0), waves * wave_tokens)) {
    if (!has_aux) return;
    partials = workspace.add<float>(2 * blocks * round_up(experts, rank_pack));
    probability_sums = workspace.add<float>(experts);
  }

 private:
  static int limited(index_t count) { return static_cast<int>(clamped<index_t>(count, 1, max_experts)); }
};

inline expert_groups plan_groups(const device_facts& facts, int experts, int k, const moe_router_options& options) {
  const int size = experts / options.groups;
  return {options.groups,
          options.chosen_groups,
          size,
          k / options.chosen_groups,
          larger(ceil_log2(facts.wave_size) - ceil_log2(options.groups), 0),
          divisor(static_cast<std::uint32_t>(size))};
}

template <class Arch, class T, class Index>
status run_router(const basic_context<Arch>& ctx, matrix_view<const T> logits, matrix_view<Index> experts,
                  matrix_view<float> weights, const moe_router_options& options) {
  static_assert(!std::is_const_v<Index>, "fusedops: an output must be a view of non-const elements");
  call op(ctx, "moe_router", rank_pack);
  op.reads("logits", logits);
  operand_access::indexes(op, "experts", experts);
  declare_per_choice(op, "weights", weights, "experts", shape_of(experts));
  check_routing(op, shape_of(logits), shape_of(experts), options);
  op.reads_elements("expert_bias", options.expert_bias);
  op.writes_elements("aux_counts", options.aux_counts);
  op.require(!is_given(options.aux_loss) || options.aux_loss.size == 1, "aux_loss has %lld elements, not 1",
             options.aux_loss.size);
  op.writes_elements("aux_loss", options.aux_loss);
  if (!op.ok()) return op.result();
  const router_plan plan(op.facts(), shape_of(logits), experts.cols, options);
  op.uses_workspace(plan.workspace.bytes());
  if (!op.ready()) return op.result();

  const partial_sums aux{plan.has_aux ? op.template scratch<float>(plan.partials) : nullptr, plan.blocks,
                         round_up(logits.cols, rank_pack)};
  const expert_groups groups = plan_groups(op.facts(), plan.experts, static_cast<int>(experts.cols), options);
  op.launch({plan.blocks, plan.waves * op.facts().wave_size, 4 * plan.waves * plan.layout.words},
            route_kernel<T, Index>{logits, options.expert_bias.data, experts, weights, options.score,
                                   options.scaling_factor, groups, plan.layout, plan.wave_tokens, aux});
  if (!plan.has_aux) return op.result();
  auto* probability_sums = op.template scratch<float>(plan.probability_sums);
  const add_partials_kernel<float, float> add{aux, logits.cols, probability_sums, options.aux_counts.data, false};
  op.launch(add.shape(), add);
  if (is_given(options.aux_loss)) {
    launch_total(op, logits.cols, nullptr,
                 aux_loss_terms{probability_sums, options.aux_counts.data,
                                aux_loss_factor(options, shape_of(logits), experts.cols), options.aux_loss.data});
  }
  return op.result();
}

template <class Arch, class T, class Index, class Gradient>
status run_router_backward(const basic_context<Arch>& ctx, matrix_view<const float> dweights,
                           matrix_view<const T> logits, matrix_view<const Index> experts, matrix_view<Gradient> dlogits,
                           const moe_router_options& options) {
  call op(ctx, "moe_router_backward", rank_pack);
  op.reads("logits", logits);
  operand_access::indexes(op, "experts", experts);
  declare_per_choice(op, "dweights", dweights, "experts", shape_of(experts));
  op.same_shape("dlogits", shape_of(dlogits), "logits", shape_of(logits));
  op.writes("dlogits", dlogits);
  check_routing(op, shape_of(logits), shape_of(experts), options);
  const bool has_aux = options.aux_loss_coeff != 0;
  if (has_aux) {
    op.reads("aux_counts", options.aux_counts);
    op.reads_scalar("aux_loss_grad", options.aux_loss_grad);
  }
  std::uint32_t* fault_word = op.uses_fault_word();
  if (!op.ready()) return op.result();

  const int wave_size = op.facts().wave_size;
  const int packs = ceil_div(static_cast<int>(logits.cols), rank_pack);
  const int lane_shift = ceil_log2(clamped(ceil_div(packs, gradient_lane_packs), 4, wave_size));
  const int wave_tokens = wave_size >> lane_shift;
  const int wave_bytes = wave_tokens * packs * 2 * bytes_of<floats<rank_pack>>;
  const int waves = router_waves(op.facts(), wave_bytes);
  const bool aligned = choose_aligned<any_width>(op, logits.cols, rank_pack);
  with_kernel_kind<any_width, 0, 2>(aligned ? 1 : 0, [&](auto is_aligned) {
    op.launch({ceil_div(logits.rows, waves * wave_tokens), waves * wave_size, waves * wave_bytes},
              route_backward_kernel<T, Index, Gradient, decltype(is_aligned)::value == 1>{
                  dweights, logits, experts, dlogits, options.score, options.scaling_factor,
                  has_aux ? options.aux_counts : none, aux_loss_factor(options, shape_of(logits), experts.cols),
                  options.aux_loss_grad, lane_shift, fault_word});
  });
  return op.result();
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
