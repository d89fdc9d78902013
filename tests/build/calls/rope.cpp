#include <fusedops/ops/rope/rope.hpp>

#include "named_context.hpp"

fo::status call(const context<struct rope_q_and_k>& ctx, fo::heads_view<bf16> q, fo::heads_view<bf16> k,
                matrix<float> angles) {
  return fo::rope(ctx, q, k, fo::rope_angles(angles), q, k);
}

fo::status call(const context<struct rope_backward_2d>& ctx, fo::heads_view<f16> dy, matrix<f16> cos, matrix<f16> sin,
                vector<std::int64_t> ids) {
  const auto axis = fo::rope_cos_sin(cos, sin);
  return fo::rope_backward(ctx, dy, fo::rope_2d(axis, axis, 16), dy, {true, ids});
}
