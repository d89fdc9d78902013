// Both passes of attention behind one entry point. Each instantiation has a file, so that they build in parallel.
#pragma once

#include <fusedops/ops/attention/attention.hpp>
#include <fusedops/ops/attention/attention_backward.hpp>

#include "calls.hpp"

/// Self-attention on contiguous [batch, tokens, heads, size]. `Arguments` in harness/cases/attention.py mirrors it.
struct attention_case {
  index_t batch, tokens, heads, key_heads, size, value_size, is_causal, packed_sequences;
  bf16 *q, *k, *v, *out, *dout, *dq, *dk, *dv;
  float* lse;
  std::int32_t* starts;
  void* workspace;  ///< the setting's is too small. While it is null, a call only raises `workspace_bytes`.
  std::size_t workspace_bytes;
};

template <int Size, int ValueSize = Size, class Arch = fo::arch::native, class... Rules>
const char* run_attention(const setting* on, attention_case* in, index_t is_backward, const Rules&... rule) {
  fo::basic_context<Arch> ctx{on->stream};
  ctx.set_workspace(in->workspace, in->workspace_bytes);
  const auto view = [&](bf16* data, index_t heads, index_t size) {
    return fo::heads(data, {in->batch, in->tokens, heads, size});
  };
  const auto q = view(in->q, in->heads, in->size);
  const auto k = view(in->k, in->key_heads, in->size);
  const auto v = view(in->v, in->key_heads, in->value_size);
  const auto out = view(in->out, in->heads, in->value_size);
  const auto lse = fo::matrix(in->lse, in->batch * in->heads, in->tokens);
  const auto rules = fo::score_rules(rule...);
  fo::attention_options options;
  if (in->is_causal != 0) options.window = fo::causal;
  if (in->starts != nullptr) options.queries.starts = fo::vector(in->starts, in->packed_sequences + 1);
  options.keys = options.queries;

  const auto needs = [&](std::size_t bytes) {
    if (bytes > in->workspace_bytes) in->workspace_bytes = bytes;
    return nullptr;
  };
  const auto forward = [&](const auto&... all) -> const char* {
    if (in->workspace == nullptr) return needs(fo::attention_workspace_bytes<Size, ValueSize>(ctx, all...));
    return report(fo::attention<Size, ValueSize>(ctx, all...));
  };
  const auto backward = [&](const auto&... all) -> const char* {
    if (in->workspace == nullptr) return needs(fo::attention_backward_workspace_bytes<Size, ValueSize>(ctx, all...));
    return report(fo::attention_backward<Size, ValueSize>(ctx, all...));
  };
  if (is_backward == 0) return forward(q, k, v, rules, out, lse, options);
  return backward(fo::heads(in->dout, out.shape), q, k, v, rules, out, lse, fo::heads(in->dq, q.shape),
                  fo::heads(in->dk, k.shape), fo::heads(in->dv, v.shape), options);
}
