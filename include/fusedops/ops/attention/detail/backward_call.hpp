// The checks, workspace and launches of `attention_backward`.
#pragma once

#include "arguments.hpp"
#include "hopper/launch.hpp"
#include "portable/backward_kernel.hpp"
#include "portable/bias_gradient_kernel.hpp"
#include "row_terms_kernel.hpp"
#include "sink_gradient_kernel.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

template <int HeadSize, int ValueSize, class T, class Rules>
struct attention_backward_call {
  attention_arguments<T, Rules> arguments;
  heads_view<const T> dout, out;
  matrix_view<const float> lse;
  heads_view<T> dq, dk, dv;

  template <class Arch>
  void count(const basic_context<Arch>& ctx, workspace_claims& claims) const {
    call_checks checks("", 1);
    if (arguments.check_shapes(checks, HeadSize, ValueSize)) claim(ctx, claims);
  }

  template <class Arch>
  void run(call<Arch>& op) const {
    if (!arguments.check_shapes(op, HeadSize, ValueSize)) return;
    declare(op);
    workspace_claims claims = op.claims();
    plan planned = claim(op.context(), claims);
    op.uses_workspace(claims.needed());
    planned.shared.tables.fault_word = op.uses_fault_word();
    if (!op.ready()) return;

    const problem work{planned.shared.in,     with_used_strides(dout), with_used_strides(dq), with_used_strides(dk),
                       with_used_strides(dv), planned.offsets,         planned.deltas};
    const auto before_hopper = [&] { prepare(op, planned, planned.hopper.counter_count); };
    if (!planned.shared.has_scores() ||
        !try_attention_on_hopper<HeadSize, ValueSize>(op, work, planned.hopper, before_hopper)) {
      using of_keys = attention_backward_kernel<Arch, T, Rules, head_size, value_size, false>;
      using of_queries = attention_backward_kernel<Arch, T, Rules, head_size, value_size, true>;
      if (!require_attention_code<of_keys>(op)) return;
      prepare(op, planned, 0);
      launch(op, of_keys(work));
      launch(op, of_queries(work));
    }
    launch_small_gradients(op, work);
  }

 private:
  using problem = attention_backward_problem<T, Rules>;
  using facts = rule_facts<Rules>;
  static constexpr int head_size = staged_size(HeadSize, ValueSize);
  static constexpr int value_size = staged_size(ValueSize, HeadSize);

  struct plan {
    typename attention_arguments<T, Rules>::plan shared;
    query_values<float> offsets, deltas;
    hopper_attention_scratch hopper;
  };

  template <class Arch, class Kernel>
  static void launch(call<Arch>& op, const Kernel& kernel) {
    op.launch(kernel.shape(), kernel);
  }

  void declare(call_checks& op) const {
    const auto declare_like = [&](const char* name, const auto& view, const head_extents& shape, const char* reason) {
      op.same_heads(name, view.shape, shape, reason);
      operand_access::uses(op, name, view);
    };
    const attention_options& options = arguments.options;
    arguments.declare(op);
    declare_like("out", out, arguments.out_shape(), "to match q and v");
    declare_like("dout", dout, out.shape, "like out");
    arguments.declare_query_values(op, "lse", lse);
    if (is_given(options.dlse)) arguments.declare_query_values(op, "dlse", options.dlse);
    declare_like("dq", dq, arguments.q.shape, "like q");
    declare_like("dk", dk, arguments.k.shape, "like k");
    declare_like("dv", dv, arguments.v.shape, "like v");
    op.require(options.dsinks.size == 0 || is_given(options.sinks), "dsinks is given, but sinks is not");
    op.writes_optional("dsinks", options.dsinks, "q", arguments.q.shape.heads, "heads");
    if constexpr (facts::biases > 0) {
      const auto& bias = find_rule<is_bias>(arguments.rules);
      if (bias.gradient.data == nullptr && is_empty(bias.gradient.shape)) return;
      declare_like("the bias gradient", bias.gradient, bias.values.shape, "like the bias");
      op.require(bias.values.shape.tokens == arguments.q.shape.tokens,
                 "a bias with a gradient must have all %lld queries, but it has %lld", arguments.q.shape.tokens,
                 bias.values.shape.tokens);
    }
  }

  template <class Arch>
  plan claim(const basic_context<Arch>& ctx, workspace_claims& claims) const {
    const auto shared = arguments.claim(
        claims, is_aligned(dout) && is_aligned(out) && is_aligned(dq) && is_aligned(dk) && is_aligned(dv));
    const index_t stride = shared.in.queries.padded_rows();
    const index_t count = index_t{shared.in.queries.samples()} * shared.in.heads * stride;
    plan planned{shared, {claims.take<float>(count), stride}, {claims.take<float>(count), stride}, {}};
    if (shared.has_scores()) planned.hopper = claim_hopper_scratch<HeadSize, ValueSize>(ctx, claims, shared.in, true);
    return planned;
  }

  template <class Arch>
  void prepare(call<Arch>& op, const plan& planned, index_t counter_count) const {
    if (planned.shared.has_tables()) op.launch(sequence_table_kernel::shape, planned.shared.tables);
    const attention_inputs<T, Rules>& in = planned.shared.in;
    const matrix_view<const float>& dlse = arguments.options.dlse;
    const attention_row_terms_kernel<T> terms{with_used_strides(dout),
                                              with_used_strides(out),
                                              {lse.data, lse.stride},
                                              {dlse.data, dlse.stride},
                                              planned.offsets,
                                              planned.deltas,
                                              in.queries,
                                              in.heads,
                                              in.is_aligned,
                                              facts::is_plain,
                                              planned.hopper.counters,
                                              counter_count};
    launch(op, terms);
  }

  template <class Arch>
  void launch_small_gradients(call<Arch>& op, const problem& work) const {
    if (arguments.options.dsinks.size > 0) {
      const sink_gradient_kernel sinks{work.in.sinks,  arguments.options.dsinks.data, work.offsets,
                                       work.deltas,    work.in.queries.samples(),     work.in.heads,
                                       facts::is_plain};
      launch(op, sinks);
    }
    if constexpr (facts::biases > 0) {
      using of_bias = attention_bias_gradient_kernel<Arch, T, Rules, head_size, value_size>;
      if (!is_empty(find_rule<is_bias>(work.in.rules).gradient.shape)) launch(op, of_bias(work));
    }
  }
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
