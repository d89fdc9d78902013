#include <fusedops/ops/norm/layer_norm.hpp>
#include <fusedops/ops/norm/rms_norm.hpp>

#include "named_context.hpp"

fo::status call(const context<struct rms_norm_plain>& ctx, matrix<bf16> x, vector<bf16> weight, matrix<bf16> y) {
  return fo::rms_norm(ctx, x, weight, y, {.eps = 1e-6F});
}

fo::status call(const context<struct rms_norm_single>& ctx, matrix<float> x, vector<float> weight, matrix<float> y) {
  return fo::rms_norm<fo::fixed_width<4096>>(ctx, x, weight, y);
}

fo::status call(const context<struct layer_norm_residual>& ctx, matrix<f16> x, matrix<f16> residual,
                vector<float> weight, vector<float> bias, matrix<f16> y) {
  return fo::layer_norm(ctx, fo::add_residual(x, residual, residual), weight, bias, y);
}

fo::status call(const context<struct layer_norm_single>& ctx, matrix<bf16> x, matrix<float> residual,
                vector<bf16> weight, vector<bf16> bias, matrix<bf16> y) {
  return fo::layer_norm<fo::fixed_width<8192>>(ctx, fo::add_residual(x, residual, residual), weight, bias, y);
}

fo::status call(const context<struct rms_norm_backward_plain>& ctx, matrix<float> dy, matrix<float> x,
                vector<float> weight, vector<float> rstd, matrix<float> dx, vector<float> dweight) {
  return fo::rms_norm_backward(ctx, dy, x, weight, rstd, dx, dweight);
}

fo::status call(const context<struct rms_norm_backward_residual>& ctx, matrix<f16> dy, matrix<f16> dsum, matrix<f16> x,
                vector<f16> weight, vector<float> rstd, vector<float> dweight) {
  return fo::rms_norm_backward<fo::fixed_width<4096>>(ctx, fo::with_residual_grad(dy, dsum), x, weight, rstd, dsum,
                                                      dweight);
}

fo::status call(const context<struct layer_norm_backward_from_output>& ctx, matrix<bf16> dy, matrix<bf16> dsum,
                matrix<bf16> y, vector<float> weight, vector<float> bias, vector<float> rstd, vector<float> dweight,
                vector<float> dbias) {
  return fo::layer_norm_backward(ctx, fo::with_residual_grad(dy, dsum), fo::from_output(y, bias), weight, fo::none,
                                 rstd, dsum, dweight, dbias);
}
