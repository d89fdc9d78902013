#include <fusedops/ops/softmax/softmax.hpp>

#include "calls.hpp"

namespace {

/// The rows are causal matrices of `causal_queries` rows each, unless that is 0.
fo::softmax_options options_for(index_t causal_queries) {
  return {.window = causal_queries == 0 ? fo::key_window{} : fo::causal, .queries = causal_queries};
}

}  // namespace

extern "C" {

const char* softmax(const setting* on, index_t rows, index_t cols, index_t causal_queries, bf16* x, bf16* y) {
  return report(
      fo::softmax(on->context(), fo::matrix(x, rows, cols), fo::matrix(y, rows, cols), options_for(causal_queries)));
}

const char* softmax_backward(const setting* on, index_t rows, index_t cols, index_t causal_queries, bf16* dy, bf16* y,
                             bf16* dx) {
  return report(fo::softmax_backward(on->context(), fo::matrix(dy, rows, cols), fo::matrix(y, rows, cols),
                                     fo::matrix(dx, rows, cols), options_for(causal_queries)));
}

const char* masked_softmax(const setting* on, index_t batch, index_t heads, index_t size, bf16* x, bool* mask,
                           bf16* y) {
  const index_t rows = batch * heads * size;
  const auto scores = fo::masked(fo::matrix(x, rows, size), fo::heads(mask, {batch, size, 1, size}));
  return report(fo::softmax(on->context(), scores, fo::matrix(y, rows, size), {.queries = size, .heads = heads}));
}
}
