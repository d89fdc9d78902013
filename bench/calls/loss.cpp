#include <fusedops/ops/loss/cross_entropy.hpp>

#include "calls.hpp"

extern "C" const char* cross_entropy_with_grad(const setting* on, index_t rows, index_t cols, bf16* logits,
                                               std::int64_t* labels, float* loss, bf16* dlogits) {
  return report(fo::cross_entropy_with_grad(on->context(), fo::matrix(logits, rows, cols), fo::vector(labels, rows),
                                            fo::vector(loss, 1), fo::matrix(dlogits, rows, cols)));
}
