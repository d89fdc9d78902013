#include <fusedops/ops/rope/rope.hpp>

#include "calls.hpp"

extern "C" {

/// In place. `cos` and `sin` are [tokens, size], and list each value twice.
const char* rope(const setting* on, index_t batch, index_t tokens, index_t q_heads, index_t k_heads, index_t size,
                 bf16* q, bf16* k, bf16* cos, bf16* sin) {
  const auto queries = fo::heads(q, {batch, tokens, q_heads, size});
  const auto keys = fo::heads(k, {batch, tokens, k_heads, size});
  const auto table = fo::rope_cos_sin(fo::matrix(cos, tokens, size / 2, size), fo::matrix(sin, tokens, size / 2, size));
  return report(fo::rope(on->context(), queries, keys, table, queries, keys));
}

/// In place, on the first two thirds of [batch, tokens, 3 * heads, size].
const char* rope_qkv(const setting* on, index_t batch, index_t tokens, index_t heads, index_t size, bf16* qkv,
                     float* angles) {
  const auto q = fo::heads(qkv, {batch, tokens, heads, size}, {tokens * 3 * heads * size, 3 * heads * size, size});
  const auto k = fo::heads(q.at(0, 0, heads), q.shape, q.strides);
  return report(fo::rope(on->context(), q, k, fo::rope_angles(fo::matrix(angles, tokens, size / 2)), q, k));
}
}
