#include <fusedops/ops/gemm/grouped_gemm.hpp>

#include "../named_context.hpp"

fo::status call(const context<struct grouped_forward>& ctx, matrix<bf16> x, matrix<bf16> w, vector<std::int64_t> sizes,
                matrix<bf16> y) {
  return fo::grouped_gemm(ctx, x, fo::transposed(w), sizes, y);
}

fo::status call(const context<struct grouped_input_grad>& ctx, matrix<f16> dy, matrix<f16> w,
                vector<std::int32_t> sizes, matrix<f16> dx) {
  return fo::grouped_gemm(ctx, dy, w, sizes, dx);
}

fo::status call(const context<struct grouped_weight_grad>& ctx, matrix<bf16> dy, matrix<bf16> x,
                vector<std::int32_t> sizes, matrix<float> dw) {
  return fo::grouped_gemm_weight_grad(ctx, dy, x, sizes, dw);
}
