#include <fusedops/ops/attention/attention.hpp>
#include <fusedops/ops/attention/attention_backward.hpp>

#include "../named_context.hpp"

fo::status call(const context<struct attention_forward>& ctx, fo::heads_view<bf16> q, fo::heads_view<bf16> k,
                fo::heads_view<bf16> v, fo::heads_view<bf16> out, matrix<float> lse) {
  return fo::attention<64>(ctx, q, k, v, out, lse);
}

fo::status call(const context<struct attention_backward_composite>& ctx, fo::heads_view<bf16> dout,
                fo::heads_view<bf16> q, fo::heads_view<bf16> k, fo::heads_view<bf16> v, fo::heads_view<bf16> out,
                matrix<float> lse, fo::heads_view<bf16> dq, fo::heads_view<bf16> dk, fo::heads_view<bf16> dv) {
  return fo::attention_backward<64>(ctx, dout, q, k, v, out, lse, dq, dk, dv);
}
