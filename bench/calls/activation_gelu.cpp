#include <fusedops/ops/activation/activate.hpp>

#include "calls.hpp"

namespace {

template <class F>
const char* with_bias(const setting* on, index_t rows, index_t cols, bf16* x, bf16* bias, bf16* y) {
  return report(fo::activate(on->context(), F{}, fo::add_bias(fo::matrix(x, rows, cols), fo::vector(bias, cols)),
                             fo::matrix(y, rows, cols)));
}

template <class F>
const char* with_bias_backward(const setting* on, index_t rows, index_t cols, bf16* dy, bf16* x, bf16* bias, bf16* dx,
                               bf16* dbias) {
  return report(fo::activate_backward(on->context(), F{}, fo::matrix(dy, rows, cols),
                                      fo::add_bias(fo::matrix(x, rows, cols), fo::vector(bias, cols)),
                                      fo::with_bias_grad(fo::matrix(dx, rows, cols), fo::vector(dbias, cols))));
}

}  // namespace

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

const char* bias_gelu(const setting* on, index_t rows, index_t cols, bf16* x, bf16* bias, bf16* y) {
  return with_bias<fo::act::gelu>(on, rows, cols, x, bias, y);
}

const char* bias_gelu_tanh(const setting* on, index_t rows, index_t cols, bf16* x, bf16* bias, bf16* y) {
  return with_bias<fo::act::gelu_tanh>(on, rows, cols, x, bias, y);
}

const char* bias_gelu_backward(const setting* on, index_t rows, index_t cols, bf16* dy, bf16* x, bf16* bias, bf16* dx,
                               bf16* dbias) {
  return with_bias_backward<fo::act::gelu>(on, rows, cols, dy, x, bias, dx, dbias);
}

const char* bias_gelu_tanh_backward(const setting* on, index_t rows, index_t cols, bf16* dy, bf16* x, bf16* bias,
                                    bf16* dx, bf16* dbias) {
  return with_bias_backward<fo::act::gelu_tanh>(on, rows, cols, dy, x, bias, dx, dbias);
}
}
