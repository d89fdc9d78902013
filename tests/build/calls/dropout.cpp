#include <fusedops/ops/dropout/dropout.hpp>
#include <fusedops/ops/norm/rms_norm.hpp>

#include "named_context.hpp"

fo::status call(const context<struct dropout_single>& ctx, matrix<f16> x, const fo::dropout_options& options) {
  return fo::dropout<fo::fixed_width<4096>>(ctx, x, x, options);
}

fo::status call(const context<struct dropout_residual>& ctx, matrix<bf16> x, vector<bf16> bias, matrix<bf16> residual,
                const fo::dropout_options& options) {
  return fo::bias_dropout_residual(ctx, x, bias, residual, residual, options);
}

fo::status call(const context<struct dropout_backward_with_bias>& ctx, matrix<bf16> dy, vector<float> dbias,
                const fo::dropout_options& options) {
  return fo::dropout_backward<fo::fixed_width<4096>>(ctx, dy, fo::with_bias_grad(dy, dbias), options);
}

fo::status call(const context<struct dropout_in_norm_single>& ctx, matrix<bf16> x, vector<bf16> weight,
                matrix<bf16> residual, const fo::dropout_options& options) {
  return fo::rms_norm<fo::fixed_width<4096>>(
      ctx, fo::add_residual(fo::dropped(x, fo::none, options), residual, residual), weight, x);
}
