#include <fusedops/ops/attention/merge.hpp>

#include "named_context.hpp"

fo::status call(const context<struct merge_attention_accumulating>& ctx, fo::heads_view<float> sum,
                matrix<float> sum_lse, fo::heads_view<f16> part, matrix<float> part_lse) {
  return fo::merge_attention(ctx, sum, sum_lse, part, part_lse, sum, sum_lse);
}

fo::status call(const context<struct merge_attention_backward_plain>& ctx, fo::heads_view<bf16> dout,
                fo::heads_view<bf16> a, matrix<float> lse_a, fo::heads_view<bf16> b, matrix<float> lse_b) {
  return fo::merge_attention_backward(ctx, dout, {}, a, lse_a, b, lse_b, a, lse_a, b, lse_b);
}
