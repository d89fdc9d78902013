#include <fusedops/ops/gemm/grouped_gemm.hpp>

#include "calls.hpp"

extern "C" const char* grouped_gemm_dgrad(const setting* on, index_t experts, index_t tokens, index_t n, index_t k,
                                          std::int64_t* sizes, bf16* dy, bf16* w, bf16* dx) {
  return report(fo::grouped_gemm(on->context(), fo::matrix(dy, tokens, n), fo::matrix(w, experts * n, k),
                                 fo::vector(sizes, experts), fo::matrix(dx, tokens, k)));
}
