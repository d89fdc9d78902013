// The checks, workspace and launches of `attention`.
#pragma once

#include "arguments.hpp"
#include "hopper/launch.hpp"
#include "portable/forward_kernel.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

template <int HeadSize, int ValueSize, class T, class Rules>
struct attention_forward_call {
  attention_arguments<T, Rules> arguments;
  heads_view<T> out;
  matrix_view<float> lse;

  template <class Arch>
  void count(const basic_context<Arch>& ctx, workspace_claims& claims) const {
    call_checks checks("", 1);
    if (arguments.check_shapes(checks, HeadSize, ValueSize)) claim(ctx, claims);
  }

  template <class Arch>
  void run(call<Arch>& op) const {
    if (!arguments.check_shapes(op, HeadSize, ValueSize)) return;
    arguments.declare(op);
    op.same_heads("out", out.shape, arguments.out_shape(), "to match q and v");
    operand_access::uses(op, "out", out);
    if (is_given(lse)) arguments.declare_query_values(op, "lse", lse);
    workspace_claims claims = op.claims();
    plan planned = claim(op.context(), claims);
    op.uses_workspace(claims.needed());
    sequence_table_kernel& tables = planned.shared.tables;
    tables.fault_word = op.uses_fault_word();
    if (!op.ready()) return;

    const attention_forward_problem<T, Rules> work{planned.shared.in, with_used_strides(out), {lse.data, lse.stride}};
    const auto prepare = [&](index_t counter_count) {
      tables.counters = planned.hopper.counters;
      tables.counter_count = counter_count;
      if (planned.shared.has_tables() || counter_count > 0) op.launch(sequence_table_kernel::shape, tables);
    };
    const auto before_hopper = [&] { prepare(planned.hopper.counter_count); };
    if (planned.shared.has_scores() &&
        try_attention_on_hopper<HeadSize, ValueSize>(op, work, planned.hopper, before_hopper)) {
      return;
    }
    using kernel =
        attention_forward_kernel<Arch, T, Rules, staged_size(HeadSize, ValueSize), staged_size(ValueSize, HeadSize)>;
    if (!require_attention_code<kernel>(op)) return;
    prepare(0);
    const kernel portable(work);
    op.launch(portable.shape(), portable);
  }

 private:
  struct plan {
    typename attention_arguments<T, Rules>::plan shared;
    hopper_attention_scratch hopper;
  };

  template <class Arch>
  plan claim(const basic_context<Arch>& ctx, workspace_claims& claims) const {
    plan planned{arguments.claim(claims, is_aligned(out)), {}};
    if (planned.shared.has_scores())
      planned.hopper = claim_hopper_scratch<HeadSize, ValueSize>(ctx, claims, planned.shared.in, false);
    return planned;
  }
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
