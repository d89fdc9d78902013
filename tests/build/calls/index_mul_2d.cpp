#include <fusedops/ops/embedding/index_mul_2d.hpp>

#include "named_context.hpp"

fo::status call(const context<struct index_mul_2d_plain>& ctx, matrix<f16> table, matrix<f16> x,
                vector<std::int64_t> indices) {
  return fo::index_mul_2d(ctx, table, x, indices, x);
}
