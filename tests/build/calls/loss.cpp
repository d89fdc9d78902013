#include <fusedops/ops/loss/cross_entropy.hpp>

#include "named_context.hpp"

fo::status call(const context<struct cross_entropy_reduces>& ctx, matrix<float> logits, vector<std::int32_t> labels,
                vector<float> loss) {
  return fo::cross_entropy(ctx, logits, labels, loss);
}

fo::status call(const context<struct cross_entropy_in_place>& ctx, matrix<bf16> logits, vector<std::int64_t> labels,
                vector<float> loss) {
  return fo::cross_entropy_with_grad(ctx, logits, labels, loss, logits);
}

fo::status call(const context<struct cross_entropy_backward_plain>& ctx, vector<float> dloss, matrix<f16> logits,
                vector<std::uint8_t> labels, vector<float> logsumexp, matrix<f16> dlogits) {
  return fo::cross_entropy_backward(ctx, dloss, logits, labels, logsumexp, dlogits);
}
