#include <fusedops/ops/loss/focal_loss.hpp>

#include "../named_context.hpp"

fo::status call(const context<struct focal_loss_single>& ctx, matrix<float> logits, vector<std::uint8_t> labels,
                matrix<float> loss) {
  return fo::focal_loss<fo::fixed_width<80>>(ctx, logits, labels, loss);
}

fo::status call(const context<struct focal_loss_backward_dense>& ctx, matrix<float> dloss, matrix<f16> logits,
                matrix<float> targets, matrix<f16> dlogits) {
  return fo::focal_loss_backward(ctx, dloss, logits, targets, dlogits);
}
