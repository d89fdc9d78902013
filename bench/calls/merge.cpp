#include <fusedops/ops/attention/merge.hpp>

#include "calls.hpp"

extern "C" {

const char* merge(const setting* on, index_t batch, index_t tokens, index_t heads, index_t size, bf16* out_a,
                  float* lse_a, bf16* out_b, float* lse_b, bf16* out, float* lse) {
  const auto wide = [&](bf16* data) { return fo::heads(data, {batch, tokens, heads, size}); };
  const auto rows = [&](float* data) { return fo::matrix(data, batch * heads, tokens); };
  return report(
      fo::merge_attention(on->context(), wide(out_a), rows(lse_a), wide(out_b), rows(lse_b), wide(out), rows(lse)));
}

const char* merge_backward(const setting* on, index_t batch, index_t tokens, index_t heads, index_t size, bf16* dout,
                           bf16* out_a, float* lse_a, bf16* out_b, float* lse_b, bf16* dout_a, float* dlse_a,
                           bf16* dout_b, float* dlse_b) {
  const auto wide = [&](bf16* data) { return fo::heads(data, {batch, tokens, heads, size}); };
  const auto rows = [&](float* data) { return fo::matrix(data, batch * heads, tokens); };
  return report(fo::merge_attention_backward(on->context(), wide(dout), {}, wide(out_a), rows(lse_a), wide(out_b),
                                             rows(lse_b), wide(dout_a), rows(dlse_a), wide(dout_b), rows(dlse_b)));
}
}
