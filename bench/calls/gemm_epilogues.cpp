#include <fusedops/ops/gemm/grouped_gemm.hpp>
#include <fusedops/ops/gemm/linear.hpp>

#include "calls.hpp"

extern "C" {

const char* linear_bias_gelu(const setting* on, index_t m, index_t n, index_t k, bf16* x, bf16* w, bf16* bias,
                             bf16* y) {
  return report(fo::linear(on->context(), fo::matrix(x, m, k), fo::matrix(w, n, k), fo::vector(bias, n),
                           fo::activated(fo::act::gelu_tanh{}, fo::matrix(y, m, n))));
}

const char* linear_wgrad(const setting* on, index_t m, index_t n, index_t k, bf16* dy, bf16* x, bf16* dw) {
  return report(fo::linear_backward(on->context(), fo::matrix(dy, k, m), fo::matrix(x, k, n),
                                    fo::matrix<bf16>(nullptr, m, n), fo::none, fo::matrix(dw, m, n), fo::none));
}

const char* grouped_gemm_wgrad_accumulate(const setting* on, index_t experts, index_t tokens, index_t n, index_t k,
                                          std::int64_t* sizes, bf16* dy, bf16* x, float* dw) {
  return report(fo::grouped_gemm_weight_grad(on->context(), fo::matrix(dy, tokens, n), fo::matrix(x, tokens, k),
                                             fo::vector(sizes, experts), fo::matrix(dw, experts * n, k),
                                             {.accumulate = true}));
}
}
