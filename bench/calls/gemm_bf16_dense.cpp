#include <fusedops/ops/gemm/gemm.hpp>

#include "calls.hpp"

extern "C" const char* gemm(const setting* on, index_t m, index_t n, index_t k, bf16* x, bf16* w, bf16* y) {
  return report(fo::gemm(on->context(), fo::matrix(x, m, k), fo::transposed(fo::matrix(w, n, k)), fo::matrix(y, m, n)));
}
