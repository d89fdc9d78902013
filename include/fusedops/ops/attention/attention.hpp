// Attention that never stores its scores. docs/attention.md has the masks, rules and sequence layouts.
#pragma once

#include "detail/forward_call.hpp"

FUSEDOPS_BEGIN_NAMESPACE

/// out = softmax(rules(scale * q k^T)) v, for each sequence and head
///
/// q    [B, Sq, Hq, D]: f16 or bf16. D is a multiple of 8, up to `HeadSize`.
/// k    [B, Sk, Hk, D]: Hq is a multiple of Hk, and query head h reads head h / (Hq / Hk)
/// v    [B, Sk, Hk, Dv]: Dv is a multiple of 8, up to `ValueSize`
/// out  [B, Sq, Hq, Dv]: zero for padding, and for a query that sees no key
/// lse  [B * Hq, Sq]: the natural logarithm of each softmax's denominator, or `{}`. Backward needs it.
///
/// Needs `attention_workspace_bytes`. Fails, and writes nothing, on mismatched shapes, null or foreign pointers, or any
/// overlap with an output. Bad starts or lengths set `fault::sequence_out_of_range`, and make every sequence empty.
template <int HeadSize, int ValueSize = HeadSize, class Arch, class Q, class K, class V, class... Rules, class Out>
FUSEDOPS_HIDDEN status attention(const basic_context<Arch>& ctx, const heads_view<Q>& q, const heads_view<K>& k,
                                 const heads_view<V>& v, const score_rule_list<Rules...>& rules,
                                 const heads_view<Out>& out, matrix_view<float> lse,
                                 const attention_options& options = {}) {
  detail::call op(ctx, "attention", 1);
  if constexpr (detail::require_attention<Arch, HeadSize, ValueSize, score_rule_list<Rules...>, Out, Q, K, V>()) {
    using bound = detail::attention_forward_call<HeadSize, ValueSize, Out, score_rule_list<Rules...>>;
    bound{{q, k, v, rules, options}, out, lse}.run(op);
  }
  return op.result();
}

template <int HeadSize, int ValueSize = HeadSize, class Arch, class Q, class K, class V, class Out>
FUSEDOPS_HIDDEN status attention(const basic_context<Arch>& ctx, const heads_view<Q>& q, const heads_view<K>& k,
                                 const heads_view<V>& v, const heads_view<Out>& out, matrix_view<float> lse,
                                 const attention_options& options = {}) {
  return attention<HeadSize, ValueSize>(ctx, q, k, v, score_rules(), out, lse, options);
}

/// Takes the arguments of `attention`, and looks at no pointer.
template <int HeadSize, int ValueSize = HeadSize, class Arch, class Q, class K, class V, class... Rules, class Out>
FUSEDOPS_HIDDEN std::size_t attention_workspace_bytes(const basic_context<Arch>& ctx, const heads_view<Q>& q,
                                                      const heads_view<K>& k, const heads_view<V>& v,
                                                      const score_rule_list<Rules...>& rules,
                                                      const heads_view<Out>& out, matrix_view<float> lse,
                                                      const attention_options& options = {}) {
  detail::workspace_claims claims;
  if constexpr (detail::require_attention<Arch, HeadSize, ValueSize, score_rule_list<Rules...>, Out, Q, K, V>()) {
    using bound = detail::attention_forward_call<HeadSize, ValueSize, Out, score_rule_list<Rules...>>;
    bound{{q, k, v, rules, options}, out, lse}.count(ctx, claims);
  }
  return claims.needed();
}

template <int HeadSize, int ValueSize = HeadSize, class Arch, class Q, class K, class V, class Out>
FUSEDOPS_HIDDEN std::size_t attention_workspace_bytes(const basic_context<Arch>& ctx, const heads_view<Q>& q,
                                                      const heads_view<K>& k, const heads_view<V>& v,
                                                      const heads_view<Out>& out, matrix_view<float> lse,
                                                      const attention_options& options = {}) {
  return attention_workspace_bytes<HeadSize, ValueSize>(ctx, q, k, v, score_rules(), out, lse, options);
}

FUSEDOPS_END_NAMESPACE

#if defined(FUSEDOPS_PRECOMPILED)
#include <fusedops/precompiled/attention.hpp>
#endif
