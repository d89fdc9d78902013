#include <fusedops/ops/quantize/quantize.hpp>

#include "quantized.hpp"

extern "C" {

const char* fp8_1x128(const setting* on, index_t rows, index_t cols, bf16* x, e4m3* codes, float* scales) {
  return report(fo::quantize(on->context(), fo::matrix(x, rows, cols), fp8_blocks(rows, cols, codes, scales)));
}

const char* fp8_1x128_both_directions(const setting* on, index_t rows, index_t cols, bf16* x, e4m3* codes,
                                      float* scales, e4m3* transposed_codes, float* transposed_scales) {
  const auto q = fp8_blocks(rows, cols, codes, scales);
  const auto qt = fp8_blocks(cols, rows, transposed_codes, transposed_scales);
  return report(fo::quantize(on->context(), fo::matrix(x, rows, cols), fo::both(q, fo::transposed(qt))));
}

const char* fp8_128x128(const setting* on, index_t rows, index_t cols, bf16* x, e4m3* codes, float* scales) {
  return report(fo::quantize(on->context(), fo::matrix(x, rows, cols), fp8_tiles(rows, cols, codes, scales)));
}
}
