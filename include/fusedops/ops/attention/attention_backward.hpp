// The gradients of attention.
#pragma once

#include "detail/backward_call.hpp"

FUSEDOPS_BEGIN_NAMESPACE

/// Takes the inputs, rules and options of `attention`, and the `out` and `lse` that it wrote.
///
/// dout       has the shape of `out`
/// dq, dk, dv  have the shapes of q, k and v, and are zero for padding. They may be slices of one buffer.
///
/// Also writes `options.dsinks` and the gradient of a `bias`, where they are given. Every sum has a fixed order.
///
/// Needs `attention_backward_workspace_bytes`. Fails as `attention` does.
template <int HeadSize, int ValueSize = HeadSize, class Arch, class DOut, class Q, class K, class V, class... Rules,
          class Out, class T>
FUSEDOPS_HIDDEN status attention_backward(const basic_context<Arch>& ctx, const heads_view<DOut>& dout,
                                          const heads_view<Q>& q, const heads_view<K>& k, const heads_view<V>& v,
                                          const score_rule_list<Rules...>& rules, const heads_view<Out>& out,
                                          matrix_view<const float> lse, const heads_view<T>& dq,
                                          const heads_view<T>& dk, const heads_view<T>& dv,
                                          const attention_options& options = {}) {
  detail::call op(ctx, "attention_backward", 1);
  if constexpr (detail::require_attention<Arch, HeadSize, ValueSize, score_rule_list<Rules...>, T, DOut, Q, K, V,
                                          Out>()) {
    using bound = detail::attention_backward_call<HeadSize, ValueSize, T, score_rule_list<Rules...>>;
    bound{{q, k, v, rules, options}, dout, out, lse, dq, dk, dv}.run(op);
  }
  return op.result();
}

template <int HeadSize, int ValueSize = HeadSize, class Arch, class DOut, class Q, class K, class V, class Out, class T>
FUSEDOPS_HIDDEN status attention_backward(const basic_context<Arch>& ctx, const heads_view<DOut>& dout,
                                          const heads_view<Q>& q, const heads_view<K>& k, const heads_view<V>& v,
                                          const heads_view<Out>& out, matrix_view<const float> lse,
                                          const heads_view<T>& dq, const heads_view<T>& dk, const heads_view<T>& dv,
                                          const attention_options& options = {}) {
  return attention_backward<HeadSize, ValueSize>(ctx, dout, q, k, v, score_rules(), out, lse, dq, dk, dv, options);
}

/// Takes the arguments of `attention_backward`, and looks at no pointer.
template <int HeadSize, int ValueSize = HeadSize, class Arch, class DOut, class Q, class K, class V, class... Rules,
          class Out, class T>
FUSEDOPS_HIDDEN std::size_t attention_backward_workspace_bytes(
    const basic_context<Arch>& ctx, const heads_view<DOut>& dout, const heads_view<Q>& q, const heads_view<K>& k,
    const heads_view<V>& v, const score_rule_list<Rules...>& rules, const heads_view<Out>& out,
    matrix_view<const float> lse, const heads_view<T>& dq, const heads_view<T>& dk, const heads_view<T>& dv,
    const attention_options& options = {}) {
  detail::workspace_claims claims;
  if constexpr (detail::require_attention<Arch, HeadSize, ValueSize, score_rule_list<Rules...>, T, DOut, Q, K, V,
                                          Out>()) {
    using bound = detail::attention_backward_call<HeadSize, ValueSize, T, score_rule_list<Rules...>>;
    bound{{q, k, v, rules, options}, dout, out, lse, dq, dk, dv}.count(ctx, claims);
  }
  return claims.needed();
}

template <int HeadSize, int ValueSize = HeadSize, class Arch, class DOut, class Q, class K, class V, class Out, class T>
FUSEDOPS_HIDDEN std::size_t attention_backward_workspace_bytes(
    const basic_context<Arch>& ctx, const heads_view<DOut>& dout, const heads_view<Q>& q, const heads_view<K>& k,
    const heads_view<V>& v, const heads_view<Out>& out, matrix_view<const float> lse, const heads_view<T>& dq,
    const heads_view<T>& dk, const heads_view<T>& dv, const attention_options& options = {}) {
  return attention_backward_workspace_bytes<HeadSize, ValueSize>(ctx, dout, q, k, v, score_rules(), out, lse, dq, dk,
                                                                 dv, options);
}

FUSEDOPS_END_NAMESPACE

#if defined(FUSEDOPS_PRECOMPILED)
#include <fusedops/precompiled/attention_backward.hpp>
#endif
