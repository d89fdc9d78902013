#include <fusedops/ops/batch_norm/batch_norm.hpp>

#include "named_context.hpp"

fo::status call(const context<struct batch_norm_channels_last>& ctx, matrix<bf16> x, vector<float> weight) {
  return fo::batch_norm(ctx, x, weight, weight, x);
}
