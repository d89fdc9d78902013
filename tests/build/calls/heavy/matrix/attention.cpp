#include <fusedops/ops/attention/attention.hpp>
#include <fusedops/ops/attention/attention_backward.hpp>

#include "../../named_context.hpp"

template <class T>
using heads = fo::heads_view<T>;
using all_rules = fo::score_rule_list<fo::soft_cap, fo::score_bias<f16>, fo::alibi, fo::attention_dropout>;

fo::status call(const context<struct attention_128>& ctx, heads<bf16> q, heads<bf16> k, heads<bf16> v, heads<bf16> out,
                matrix<float> lse) {
  return fo::attention<128>(ctx, q, k, v, out, lse);
}

fo::status call(const context<struct attention_backward_128_composite>& ctx, heads<bf16> dout, heads<bf16> q,
                heads<bf16> k, heads<bf16> v, heads<bf16> out, matrix<float> lse, heads<bf16> dq, heads<bf16> dk,
                heads<bf16> dv) {
  return fo::attention_backward<128>(ctx, dout, q, k, v, out, lse, dq, dk, dv);
}

fo::status call(const context<struct attention_backward_128_with_rules_composite>& ctx, heads<f16> dout, heads<f16> q,
                heads<f16> k, heads<f16> v, const all_rules& rules, heads<f16> out, matrix<float> lse, heads<f16> dq,
                heads<f16> dk, heads<f16> dv) {
  return fo::attention_backward<128>(ctx, dout, q, k, v, rules, out, lse, dq, dk, dv);
}

fo::status call(const context<struct attention_with_rules>& ctx, heads<f16> q, heads<f16> k, heads<f16> v,
                const all_rules& rules, heads<f16> out, matrix<float> lse) {
  return fo::attention<256>(ctx, q, k, v, rules, out, lse);
}

fo::status call(const context<struct attention_backward_with_rules_composite>& ctx, heads<f16> dout, heads<f16> q,
                heads<f16> k, heads<f16> v, const all_rules& rules, heads<f16> out, matrix<float> lse, heads<f16> dq,
                heads<f16> dk, heads<f16> dv) {
  return fo::attention_backward<256>(ctx, dout, q, k, v, rules, out, lse, dq, dk, dv);
}
