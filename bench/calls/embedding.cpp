#include <fusedops/ops/embedding/embedding.hpp>
#include <fusedops/ops/embedding/embedding_backward.hpp>

#include "calls.hpp"

extern "C" {

const char* embedding(const setting* on, index_t rows, index_t cols, index_t tokens, std::int64_t* indices,
                      bf16* weight, bf16* y) {
  return report(fo::embedding(on->context(), fo::vector(indices, rows), fo::matrix(weight, tokens, cols),
                              fo::matrix(y, rows, cols)));
}

const char* embedding_backward(const setting* on, index_t rows, index_t cols, index_t tokens, bf16* dy,
                               std::int64_t* indices, bf16* dweight) {
  return report(fo::embedding_backward(on->context(), fo::matrix(dy, rows, cols), fo::vector(indices, rows),
                                       fo::matrix(dweight, tokens, cols)));
}
}
