#include <fusedops/ops/quantize/quantize.hpp>

#include "quantized.hpp"

extern "C" {

const char* mxfp4(const setting* on, index_t rows, index_t cols, bf16* x, e2m1* codes, e8m0* scales) {
  const auto q = swizzled<fo::mx_scaled<>>(rows, cols, codes, scales);
  return report(fo::quantize(on->context(), fo::matrix(x, rows, cols), q));
}

const char* nvfp4(const setting* on, index_t rows, index_t cols, bf16* x, e2m1* codes, e4m3* scales, float* amax) {
  const auto q = swizzled<fo::nvfp4_scaled<>>(rows, cols, codes, scales, {.amax = amax});
  return report(fo::quantize(on->context(), fo::matrix(x, rows, cols), q));
}
}
