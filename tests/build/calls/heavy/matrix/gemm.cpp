#include <fusedops/ops/activation/functions.hpp>
#include <fusedops/ops/gemm/linear.hpp>

#include "../../named_context.hpp"

fo::status call(const context<struct linear_with_gelu>& ctx, matrix<bf16> x, matrix<bf16> w, vector<float> bias,
                matrix<bf16> y, matrix<bf16> z) {
  return fo::linear(ctx, x, w, bias, fo::activated(fo::act::gelu{}, y, z));
}

fo::status call(const context<struct linear_backward_reduces>& ctx, matrix<f16> dy, matrix<f16> x, matrix<f16> w,
                matrix<f16> dw, vector<float> dbias) {
  return fo::linear_backward(ctx, dy, x, w, fo::none, dw, dbias);
}
