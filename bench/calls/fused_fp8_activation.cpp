#include <fusedops/ops/activation/swiglu.hpp>

#include "quantized.hpp"

extern "C" {

const char* swiglu_fp8_1x128(const setting* on, index_t rows, index_t cols, bf16* gate, bf16* up, e4m3* codes,
                             float* scales) {
  return report(fo::swiglu(on->context(), fo::matrix(gate, rows, cols), fo::matrix(up, rows, cols),
                           fp8_blocks(rows, cols, codes, scales)));
}

const char* swiglu_backward_fp8_1x128(const setting* on, index_t rows, index_t cols, bf16* dy, bf16* x, e4m3* codes,
                                      float* scales) {
  return report(fo::swiglu_backward(on->context(), fo::matrix(dy, rows, cols), fo::matrix(x, rows, 2 * cols),
                                    fp8_blocks(rows, 2 * cols, codes, scales)));
}
}
