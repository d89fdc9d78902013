#include <fusedops/ops/gemm/gemm.hpp>

#include "quantized.hpp"

extern "C" {

const char* gemm_fp8_tensor(const setting* on, index_t m, index_t n, index_t k, e4m3* x, float* x_scale, e4m3* w,
                            float* w_scale, bf16* y) {
  return report(fo::gemm(on->context(), fp8_tensor(m, k, x, x_scale), fo::transposed(fp8_tensor(n, k, w, w_scale)),
                         fo::matrix(y, m, n)));
}

const char* gemm_fp8_block(const setting* on, index_t m, index_t n, index_t k, e4m3* x, float* x_scales, e4m3* w,
                           float* w_scales, bf16* y) {
  return report(fo::gemm(on->context(), fp8_blocks(m, k, x, x_scales), fo::transposed(fp8_tiles(n, k, w, w_scales)),
                         fo::matrix(y, m, n)));
}
}
