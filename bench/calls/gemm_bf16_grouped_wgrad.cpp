#include <fusedops/ops/gemm/grouped_gemm.hpp>

#include "calls.hpp"

extern "C" const char* grouped_gemm_wgrad(const setting* on, index_t experts, index_t tokens, index_t n, index_t k,
                                          std::int64_t* sizes, bf16* dy, bf16* x, bf16* dw) {
  return report(fo::grouped_gemm_weight_grad(on->context(), fo::matrix(dy, tokens, n), fo::matrix(x, tokens, k),
                                             fo::vector(sizes, experts), fo::matrix(dw, experts * n, k)));
}
