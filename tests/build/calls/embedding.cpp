#include <fusedops/ops/embedding/embedding.hpp>
#include <fusedops/ops/embedding/embedding_backward.hpp>

#include "named_context.hpp"

fo::status call(const context<struct embedding_plain>& ctx, vector<std::int64_t> indices, matrix<bf16> weight,
                matrix<bf16> y) {
  return fo::embedding(ctx, indices, weight, y);
}

fo::status call(const context<struct embedding_single>& ctx, vector<std::uint8_t> indices, matrix<float> weight,
                matrix<float> y) {
  return fo::embedding<fo::fixed_width<512>>(ctx, indices, weight, y);
}

fo::status call(const context<struct embedding_backward_plain>& ctx, matrix<bf16> dy, vector<std::int32_t> indices,
                matrix<float> dweight) {
  return fo::embedding_backward(ctx, dy, indices, dweight);
}
