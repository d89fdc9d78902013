// Batch norm, whole and in stages.
#include <fusedops/ops/batch_norm/batch_norm.hpp>
#include <fusedops/ops/batch_norm/stages.hpp>

#include "pins.hpp"

namespace api::batch_norm {

inline void forward(const fo::context& ctx, matrix_in x, vector_in weight, vector_in bias, matrix_out y,
                    floats_out statistics, float_matrix_in gathered, const fo::batch_norm_options& options) {
  has_type<std::size_t>(fo::batch_norm_workspace_bytes(ctx, x, weight, bias, y, options));
  has_type<std::size_t>(fo::batch_norm_workspace_bytes(ctx, x, weight, bias, y));
  has_type<fo::status>(fo::batch_norm(ctx, x, weight, bias, y, options));
  has_type<fo::status>(fo::batch_norm(ctx, x, weight, bias, y));
  has_type<std::size_t>(fo::batch_norm_statistics_workspace_bytes(ctx, x, statistics));
  has_type<fo::status>(fo::batch_norm_statistics(ctx, x, statistics));
  has_type<fo::status>(fo::batch_norm_merge(ctx, gathered, options));
  has_type<fo::status>(fo::batch_norm_apply(ctx, x, weight, bias, y, options));
}

inline void backward(const fo::context& ctx, matrix_in dy, matrix_in x, vector_in weight, vector_in bias,
                     floats_in mean, floats_in rstd, floats_out sums, matrix_out dx, vector_out dweight,
                     vector_out dbias, const fo::batch_norm_backward_options& options) {
  has_type<std::size_t>(
      fo::batch_norm_backward_workspace_bytes(ctx, dy, x, weight, bias, mean, rstd, dx, dweight, dbias, options));
  has_type<std::size_t>(
      fo::batch_norm_backward_workspace_bytes(ctx, dy, x, weight, bias, mean, rstd, dx, dweight, dbias));
  has_type<fo::status>(fo::batch_norm_backward(ctx, dy, x, weight, bias, mean, rstd, dx, dweight, dbias, options));
  has_type<fo::status>(fo::batch_norm_backward(ctx, dy, x, weight, bias, mean, rstd, dx, dweight, dbias));
  has_type<std::size_t>(fo::batch_norm_backward_sums_workspace_bytes(ctx, dy, x, weight, bias, mean, rstd, sums,
                                                                     dweight, dbias, options));
  has_type<std::size_t>(
      fo::batch_norm_backward_sums_workspace_bytes(ctx, dy, x, weight, bias, mean, rstd, sums, dweight, dbias));
  has_type<fo::status>(
      fo::batch_norm_backward_sums(ctx, dy, x, weight, bias, mean, rstd, sums, dweight, dbias, options));
  has_type<fo::status>(fo::batch_norm_backward_sums(ctx, dy, x, weight, bias, mean, rstd, sums, dweight, dbias));
  has_type<fo::status>(fo::batch_norm_backward_apply(ctx, dy, x, weight, bias, mean, rstd, sums, dx, options));
  has_type<fo::status>(fo::batch_norm_backward_apply(ctx, dy, x, weight, bias, mean, rstd, sums, dx));
}

using planes_in = fo::planes_view<const fo::bf16>;
using planes_out = fo::planes_view<fo::bf16>;

inline void with_residual(const fo::context& ctx, planes_in x, planes_in residual, planes_out y, planes_in dy,
                          planes_out dresidual, floats_in mean, floats_in rstd, planes_out dx) {
  has_type<fo::status>(fo::batch_norm(ctx, x, fo::none, fo::none, fo::plus_residual(y, residual)));
  has_type<fo::status>(fo::batch_norm_backward(ctx, fo::through_relu(dy, y, dresidual), x, fo::none, fo::none, mean,
                                               rstd, dx, fo::none, fo::none));
}

static_assert(fo::batch_norm_statistics_size(10) == 34 && fo::batch_norm_backward_sums_size(10) == 24);

const test defaults([] {
  fo::batch_norm_options options;
  begins_with(options, member<bool>(options.training, true), member<bool>(options.relu, false),
              member<float>(options.eps, 1e-5F), member<fo::scalar>(options.momentum, 0.1),
              member<floats_out>(options.running_mean, fo::none), member<floats_out>(options.running_var, fo::none),
              member<floats_out>(options.mean, fo::none), member<floats_out>(options.rstd, fo::none));

  fo::batch_norm_backward_options back;
  begins_with(back, member<bool>(back.training, true), member<bool>(back.relu, false),
              member<bool>(back.accumulate, false));
});

}  // namespace api::batch_norm
