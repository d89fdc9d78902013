#include <fusedops/ops/embedding/index_mul_2d.hpp>
#include <fusedops/ops/embedding/index_mul_2d_backward.hpp>

#include "calls.hpp"

namespace {

template <class T>
struct product_calls {
  const setting* on;
  index_t rows, cols, tokens;
  std::int64_t* indices;

  [[nodiscard]] fo::matrix_view<T> per_row(T* data) const { return fo::matrix(data, rows, cols); }
  [[nodiscard]] fo::matrix_view<T> per_token(T* data) const { return fo::matrix(data, tokens, cols); }

  const char* forward(T* table, T* x, T* y) const {
    return report(fo::index_mul_2d(on->context(), per_token(table), per_row(x), fo::vector(indices, rows), per_row(y)));
  }

  const char* backward(T* dy, T* table, T* x, T* dtable, T* dx) const {
    return report(fo::index_mul_2d_backward(on->context(), per_row(dy), per_token(table), per_row(x),
                                            fo::vector(indices, rows), per_token(dtable), per_row(dx)));
  }

  const char* double_backward(T* ddtable, T* ddx, T* dy, T* table, T* x, T* ddy, T* dtable, T* dx) const {
    return report(fo::index_mul_2d_double_backward(on->context(), per_token(ddtable), per_row(ddx), per_row(dy),
                                                   per_token(table), per_row(x), fo::vector(indices, rows),
                                                   per_row(ddy), per_token(dtable), per_row(dx)));
  }
};

}  // namespace

extern "C" {

const char* index_mul_float32(const setting* on, index_t rows, index_t cols, index_t tokens, std::int64_t* indices,
                              float* table, float* x, float* y) {
  return product_calls<float>{on, rows, cols, tokens, indices}.forward(table, x, y);
}

const char* index_mul_bfloat16(const setting* on, index_t rows, index_t cols, index_t tokens, std::int64_t* indices,
                               bf16* table, bf16* x, bf16* y) {
  return product_calls<bf16>{on, rows, cols, tokens, indices}.forward(table, x, y);
}

const char* index_mul_backward_float32(const setting* on, index_t rows, index_t cols, index_t tokens,
                                       std::int64_t* indices, float* dy, float* table, float* x, float* dtable,
                                       float* dx) {
  return product_calls<float>{on, rows, cols, tokens, indices}.backward(dy, table, x, dtable, dx);
}

const char* index_mul_backward_bfloat16(const setting* on, index_t rows, index_t cols, index_t tokens,
                                        std::int64_t* indices, bf16* dy, bf16* table, bf16* x, bf16* dtable, bf16* dx) {
  return product_calls<bf16>{on, rows, cols, tokens, indices}.backward(dy, table, x, dtable, dx);
}

const char* index_mul_double_backward_float32(const setting* on, index_t rows, index_t cols, index_t tokens,
                                              std::int64_t* indices, float* ddtable, float* ddx, float* dy,
                                              float* table, float* x, float* ddy, float* dtable, float* dx) {
  return product_calls<float>{on, rows, cols, tokens, indices}.double_backward(ddtable, ddx, dy, table, x, ddy, dtable,
                                                                               dx);
}
}
