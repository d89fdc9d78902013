#include <fusedops/ops/loss/focal_loss.hpp>

#include "named_context.hpp"

fo::status call(const context<struct focal_loss_in_place>& ctx, matrix<bf16> logits, vector<std::int64_t> labels,
                vector<float> loss, const fo::focal_loss_options& options) {
  return fo::focal_loss_with_grad(ctx, logits, labels, loss, logits, options);
}
