#include <fusedops/ops/quantize/dequantize.hpp>
#include <fusedops/ops/quantize/transpose.hpp>

#include "quantized.hpp"

extern "C" {

const char* dequantize_1x128(const setting* on, index_t rows, index_t cols, e4m3* codes, float* scales, bf16* y) {
  return report(fo::dequantize(on->context(), fp8_blocks(rows, cols, codes, scales), fo::matrix(y, rows, cols)));
}

const char* transpose(const setting* on, index_t rows, index_t cols, bf16* x, bf16* y) {
  return report(fo::transpose(on->context(), fo::matrix(x, rows, cols), fo::matrix(y, cols, rows)));
}
}
