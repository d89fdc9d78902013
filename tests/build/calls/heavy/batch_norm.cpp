#include <fusedops/ops/batch_norm/batch_norm.hpp>
#include <fusedops/ops/batch_norm/stages.hpp>

#include "../named_context.hpp"

fo::status call(const context<struct batch_norm_backward_channels_last>& ctx, matrix<bf16> x, vector<float> weight) {
  return fo::batch_norm_backward(ctx, x, x, weight, weight, weight, weight, x, weight, weight);
}

fo::status call(const context<struct batch_norm_planes_residual>& ctx, fo::planes_view<f16> x, vector<f16> weight) {
  return fo::batch_norm(ctx, x, weight, fo::none, fo::plus_residual(x, x));
}

fo::status call(const context<struct batch_norm_backward_planes>& ctx, fo::planes_view<bf16> x, vector<bf16> weight,
                vector<float> mean) {
  return fo::batch_norm_backward(ctx, x, x, weight, weight, mean, mean, x, weight, weight);
}

fo::status call(const context<struct batch_norm_sums_through_relu>& ctx, fo::planes_view<f16> x, vector<float> mean) {
  return fo::batch_norm_backward_sums(ctx, fo::through_relu(x, x, x), x, fo::none, fo::none, mean, mean, mean, mean,
                                      fo::none);
}

fo::status call(const context<struct batch_norm_merge_ranks>& ctx, matrix<float> gathered) {
  return fo::batch_norm_merge(ctx, gathered, {});
}
