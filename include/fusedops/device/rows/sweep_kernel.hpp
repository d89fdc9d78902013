// The sweep skeleton, for row formulas that also sum down the columns: the backward passes of norms.
//
// Blocks stay resident and take rows in turn, so each thread keeps the same columns and their sums stay in registers.
// That leaves few threads to hide latency, so the next rows are staged through shared memory where the target can.
//
// A formula has `needs` and `operator()(Sweep&)`. It names its tensors with `streamed` and `resident`, in the sizes
// that `needs` gave, and then calls `for_each_row`.
#pragma once

#include "../width_policy.hpp"
#include "row_kernel.hpp"
#include "sweep.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

template <class Formula, int Kind, bool MayStage>
struct sweep_kernel {
  static constexpr int max_threads = Kind == sweep_wide ? max_block_threads : sweep_threads;
  static constexpr int min_blocks = 1;  // the plan starts no more, so every register may be used

  Formula formula;
  sweep_plan plan;
  partial_sums partials;

  FUSEDOPS_DEVICE void operator()(index_t block) const {
    constexpr sweep_needs needs = Formula::needs;
    constexpr int slots = Kind == sweep_wide ? 0 : sweep_slots;
    sweep<needs.pack_size, Kind == sweep_aligned, slots, needs.sums, MayStage> rows(needs, plan, partials, block);
    formula(rows);
  }
};

/// Where the column sums go. A view that is left out is not computed.
template <class First, class Second>
struct sweep_results {
  vector_view<First> first;
  vector_view<Second> second;
  bool accumulate;

  [[nodiscard]] bool wanted() const { return is_given(first) || is_given(second); }
};

template <class Formula, class Results>
std::size_t sweep_workspace_bytes(const sweep_plan& plan, const Results& results) {
  workspace_layout workspace;
  if (results.wanted()) workspace.add<float>(Formula::needs.sums * plan.groups * plan.partial_stride);
  return workspace.bytes();
}

template <class Formula, class Arch>
sweep_plan plan_sweep(const basic_context<Arch>& ctx, extents shape, bool aligned) {
  return plan_sweep(facts_of(ctx), ctx.multiprocessors(), shape, Formula::needs, aligned);
}

template <class Width, class Formula, class First, class Second, class Arch>
void launch_sweep(call<Arch>& op, extents shape, const Formula& formula, const sweep_results<First, Second>& results) {
  constexpr int pack_size = Formula::needs.pack_size;
  constexpr bool may_stage = is_target_set<Arch> || Arch::async_copy;
  // Whether a wider row fits the registers depends on the device, so a fixed width then compiles all kernels.
  constexpr bool always_fits = Formula::needs.always_fit(ceil_div(Width::cols, pack_size));
  constexpr int fixed_kind = Width::cols % pack_size == 0 ? sweep_aligned : sweep_misaligned;

  check_row_width(op, shape.cols);
  const bool aligned = choose_aligned<Width>(op, shape.cols, pack_size);
  if (!op.ok()) return;
  const sweep_plan plan = plan_sweep<Formula>(op.context(), shape, aligned);
  op.uses_workspace(sweep_workspace_bytes<Formula>(plan, results));
  if (!op.ready() || shape.cols == 0) return;

  const partial_sums partials{results.wanted() ? op.template scratch<float>(0) : nullptr, plan.groups,
                              plan.partial_stride};
  with_kernel_kind<std::conditional_t<always_fits, Width, any_width>, fixed_kind, sweep_kind_count>(
      plan.kind, [&](auto kind) {
        op.launch(plan.shape(), sweep_kernel<Formula, decltype(kind)::value, may_stage>{formula, plan, partials});
      });
  const add_partials_kernel<First, Second> add{partials, shape.cols, results.first.data, results.second.data,
                                               results.accumulate};
  op.launch(add.shape(), add);
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
