#include <fusedops/ops/activation/swiglu.hpp>

#include "calls.hpp"

extern "C" {

const char* swiglu(const setting* on, index_t rows, index_t cols, bf16* gate, bf16* up, bf16* y) {
  return report(
      fo::swiglu(on->context(), fo::matrix(gate, rows, cols), fo::matrix(up, rows, cols), fo::matrix(y, rows, cols)));
}

const char* swiglu_backward(const setting* on, index_t rows, index_t cols, bf16* dy, bf16* gate, bf16* up, bf16* dgate,
                            bf16* dup) {
  return report(fo::swiglu_backward(on->context(), fo::matrix(dy, rows, cols), fo::matrix(gate, rows, cols),
                                    fo::matrix(up, rows, cols), fo::matrix(dgate, rows, cols),
                                    fo::matrix(dup, rows, cols)));
}
}
