#include <fusedops/ops/embedding/index_mul_2d.hpp>
#include <fusedops/ops/embedding/index_mul_2d_backward.hpp>

#include "../named_context.hpp"

fo::status call(const context<struct index_mul_2d_single>& ctx, matrix<float> table, matrix<float> x,
                vector<std::uint8_t> indices, matrix<float> y) {
  return fo::index_mul_2d<fo::fixed_width<64>>(ctx, table, x, indices, y);
}

fo::status call(const context<struct index_mul_2d_backward_plain>& ctx, matrix<f16> dy, matrix<f16> table,
                matrix<f16> x, vector<std::int64_t> indices, matrix<float> dtable) {
  return fo::index_mul_2d_backward(ctx, dy, table, x, indices, dtable, dy);
}

fo::status call(const context<struct index_mul_2d_double_backward_plain>& ctx, matrix<bf16> per_token,
                matrix<bf16> per_row, vector<std::int32_t> indices) {
  return fo::index_mul_2d_double_backward(ctx, per_token, per_row, per_row, per_token, per_row, indices, per_row,
                                          per_token, per_row);
}
