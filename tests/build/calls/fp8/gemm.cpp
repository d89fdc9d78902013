#include <fusedops/ops/gemm/grouped_gemm.hpp>

#include "../fp8_context.hpp"

fo::status call(const fp8_context<struct grouped_blocks>& ctx, codes<e5m2, fo::block_scaled<1, 128>> x,
                codes<e4m3, fo::block_scaled<128, 128>> w, vector<std::int32_t> sizes, matrix<bf16> y) {
  return fo::grouped_gemm(ctx, x, fo::transposed(w), sizes, y);
}
