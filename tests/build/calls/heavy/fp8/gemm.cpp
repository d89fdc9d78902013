#include <fusedops/ops/gemm/gemm.hpp>
#include <fusedops/ops/gemm/grouped_gemm.hpp>

#include "../../fp8_context.hpp"

fo::status call(const fp8_context<struct gemm_per_tensor>& ctx, codes<e4m3, fo::delayed_scaled> a,
                codes<e4m3, fo::tensor_scaled> b, matrix<f16> c) {
  return fo::gemm(ctx, a, fo::transposed(b), c);
}

fo::status call(const fp8_context<struct grouped_weight_grad_blocks>& ctx, codes<e4m3, fo::block_scaled<1, 128>> dy,
                codes<e5m2, fo::block_scaled<1, 128>> x, vector<std::int64_t> sizes, matrix<float> dw) {
  return fo::grouped_gemm_weight_grad(ctx, fo::transposed(dy), fo::transposed(x), sizes, dw);
}
