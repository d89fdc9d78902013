#include <fusedops/ops/gemm/grouped_gemm.hpp>

#include "calls.hpp"

extern "C" const char* grouped_gemm_fwd(const setting* on, index_t experts, index_t tokens, index_t n, index_t k,
                                        std::int64_t* sizes, bf16* x, bf16* w, bf16* y) {
  return report(fo::grouped_gemm(on->context(), fo::matrix(x, tokens, k), fo::transposed(fo::matrix(w, experts * n, k)),
                                 fo::vector(sizes, experts), fo::matrix(y, tokens, n)));
}
