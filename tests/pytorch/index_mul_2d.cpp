#include <fusedops/ops/embedding/index_mul_2d.hpp>
#include <fusedops/ops/embedding/index_mul_2d_backward.hpp>

#include "calls.hpp"

extern "C" {

const char* forward(const setting* on, index_t rows, index_t cols, index_t tokens, std::int64_t* indices, float* table,
                    float* x, float* y) {
  return report(fo::index_mul_2d(on->context(), fo::matrix(table, tokens, cols), fo::matrix(x, rows, cols),
                                 fo::vector(indices, rows), fo::matrix(y, rows, cols)));
}

const char* backward(const setting* on, index_t rows, index_t cols, index_t tokens, std::int64_t* indices, float* dy,
                     float* table, float* x, float* dtable, float* dx) {
  const auto per_row = [&](float* data) { return fo::matrix(data, rows, cols); };
  const auto per_token = [&](float* data) { return fo::matrix(data, tokens, cols); };
  return report(fo::index_mul_2d_backward(on->context(), per_row(dy), per_token(table), per_row(x),
                                          fo::vector(indices, rows), per_token(dtable), per_row(dx)));
}

const char* double_backward(const setting* on, index_t rows, index_t cols, index_t tokens, std::int64_t* indices,
                            float* ddtable, float* ddx, float* dy, float* table, float* x, float* ddy, float* dtable,
                            float* dx) {
  const auto per_row = [&](float* data) { return fo::matrix(data, rows, cols); };
  const auto per_token = [&](float* data) { return fo::matrix(data, tokens, cols); };
  return report(fo::index_mul_2d_double_backward(on->context(), per_token(ddtable), per_row(ddx), per_row(dy),
                                                 per_token(table), per_row(x), fo::vector(indices, rows), per_row(ddy),
                                                 per_token(dtable), per_row(dx)));
}
}
