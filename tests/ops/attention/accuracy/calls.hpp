// What accuracy_test.py calls: forward and then backward, on PyTorch's tensors.
#pragma once

#include <fusedops/ops/attention/attention.hpp>
#include <fusedops/ops/attention/attention_backward.hpp>

namespace fo = fusedops;
using fo::index_t;

/// `Arguments` in the script mirrors it. Tensors are contiguous, and null if they are left out.
template <class T>
struct accuracy_case {
  index_t batch, queries, keys, heads, key_heads, size, value_size, left, right, is_top_left, sequences, bias_batch,
      workspace_bytes;
  double soft_cap, dropout;
  T *q, *k, *v, *dout, *bias, *out, *dq, *dk, *dv, *d_bias;
  float *lse, *sinks, *dsinks, *slopes;
  std::int32_t* starts;
  void* workspace;
};

template <int Size, int ValueSize = Size, class T, class... Rules>
fo::status both_passes(const accuracy_case<T>& in, const Rules&... rule) {
  fo::context ctx;
  ctx.set_workspace(in.workspace, static_cast<std::size_t>(in.workspace_bytes));
  const auto q = fo::heads(in.q, {in.batch, in.queries, in.heads, in.size});
  const auto k = fo::heads(in.k, {in.batch, in.keys, in.key_heads, in.size});
  const auto v = fo::heads(in.v, {in.batch, in.keys, in.key_heads, in.value_size});
  const auto out = fo::heads(in.out, {in.batch, in.queries, in.heads, in.value_size});
  const auto lse = fo::matrix(in.lse, in.batch * in.heads, in.queries);
  const auto rules = fo::score_rules(rule...);
  fo::attention_options options;
  options.window = {in.left, in.right, in.is_top_left != 0 ? fo::diagonal::top_left : fo::diagonal::bottom_right};
  if (in.starts != nullptr) options.queries.starts = options.keys.starts = fo::vector(in.starts, in.sequences + 1);
  if (in.sinks != nullptr) {
    options.sinks = fo::vector(in.sinks, in.heads);
    options.dsinks = fo::vector(in.dsinks, in.heads);
  }
  const fo::status forward = fo::attention<Size, ValueSize>(ctx, q, k, v, rules, out, lse, options);
  if (!forward.ok()) return forward;
  return fo::attention_backward<Size, ValueSize>(ctx, fo::heads(in.dout, out.shape), q, k, v, rules, out, lse,
                                                 fo::heads(in.dq, q.shape), fo::heads(in.dk, k.shape),
                                                 fo::heads(in.dv, v.shape), options);
}

template <class T>
fo::status with_its_instantiation(const accuracy_case<T>& in) {
  if (in.bias != nullptr) {
    const fo::head_extents shape{in.bias_batch, in.queries, in.heads, in.keys};
    return both_passes<64>(in, fo::bias(fo::heads(in.bias, shape), fo::heads(in.d_bias, shape)));
  }
  if (in.slopes != nullptr) return both_passes<64>(in, fo::alibi{fo::vector(in.slopes, in.heads)});
  if (in.soft_cap > 0) return both_passes<128>(in, fo::soft_cap{static_cast<float>(in.soft_cap)});
  if (in.dropout > 0) return both_passes<64>(in, fo::attention_dropout{static_cast<float>(in.dropout), {1, 2}});
  if (in.size <= 64) return both_passes<64>(in);
  if (in.size <= 128) return both_passes<128>(in);
  return in.size <= 192 ? both_passes<192, 128>(in) : both_passes<256>(in);
}

/// Null for success.
inline const char* message_of(const fo::status& result) {
  static fo::status last;
  last = result;
  return last.ok() ? nullptr : last.message();
}
