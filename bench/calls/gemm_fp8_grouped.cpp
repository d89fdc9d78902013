#include <fusedops/ops/gemm/grouped_gemm.hpp>

#include "quantized.hpp"

extern "C" {

const char* grouped_gemm_fwd_fp8_block(const setting* on, index_t experts, index_t tokens, index_t n, index_t k,
                                       std::int64_t* sizes, e4m3* x, float* x_scales, e4m3* w, float* w_scales,
                                       bf16* y) {
  return report(fo::grouped_gemm(on->context(), fp8_blocks(tokens, k, x, x_scales),
                                 fo::transposed(fp8_tiles(experts * n, k, w, w_scales)), fo::vector(sizes, experts),
                                 fo::matrix(y, tokens, n)));
}

/// The codes of both factors are their transposed copies.
const char* grouped_gemm_wgrad_fp8_block(const setting* on, index_t experts, index_t tokens, index_t n, index_t k,
                                         std::int64_t* sizes, e4m3* dy, float* dy_scales, e4m3* x, float* x_scales,
                                         bf16* dw) {
  return report(fo::grouped_gemm_weight_grad(on->context(), fo::transposed(fp8_blocks(n, tokens, dy, dy_scales)),
                                             fo::transposed(fp8_blocks(k, tokens, x, x_scales)),
                                             fo::vector(sizes, experts), fo::matrix(dw, experts * n, k)));
}
}
