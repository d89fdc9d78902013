#include <fusedops/ops/activation/activate.hpp>

#include "calls.hpp"

extern "C" {

const char* gelu(const setting* on, index_t rows, index_t cols, bf16* x, bf16* y) {
  return report(fo::activate(on->context(), fo::act::gelu{}, fo::matrix(x, rows, cols), fo::matrix(y, rows, cols)));
}

const char* gelu_backward_bias_grad(const setting* on, index_t rows, index_t cols, bf16* dy, bf16* x, bf16* dx,
                                    bf16* dbias) {
  return report(fo::activate_backward(on->context(), fo::act::gelu{}, fo::matrix(dy, rows, cols),
                                      fo::matrix(x, rows, cols),
                                      fo::with_bias_grad(fo::matrix(dx, rows, cols), fo::vector(dbias, cols))));
}
}
