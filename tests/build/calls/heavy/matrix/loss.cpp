#include <fusedops/ops/loss/linear_cross_entropy.hpp>

#include "../../named_context.hpp"

fo::status call(const context<struct linear_cross_entropy_composite>& ctx, matrix<f16> x, matrix<f16> w,
                vector<std::int64_t> labels, vector<float> loss, matrix<f16> dw) {
  return fo::linear_cross_entropy_with_grad(ctx, x, w, labels, loss, fo::none, dw);
}
