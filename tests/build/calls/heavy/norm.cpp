#include <fusedops/ops/norm/layer_norm.hpp>
#include <fusedops/ops/norm/rms_norm.hpp>

#include "../named_context.hpp"

fo::status call(const context<struct layer_norm_into_rows_single>& ctx, matrix<bf16> x, matrix<bf16> residual,
                vector<bf16> weight, vector<bf16> bias, fo::quantized_view<fo::e4m3, fo::row_scaled> y) {
  return fo::layer_norm<fo::fixed_width<8192>>(ctx, fo::add_residual(x, residual, residual), weight, bias, y);
}

fo::status call(const context<struct rms_norm_backward_into_mx>& ctx, matrix<bf16> dy, matrix<bf16> dsum,
                matrix<bf16> x, vector<bf16> weight, vector<float> rstd,
                fo::quantized_view<fo::e2m1, fo::mx_scaled<>> dx, fo::random_key key, vector<float> dweight) {
  return fo::rms_norm_backward<fo::fixed_width<4096>>(ctx, fo::with_residual_grad(dy, dsum), x, weight, rstd,
                                                      fo::both(dsum, fo::stochastic(dx, key)), dweight);
}
