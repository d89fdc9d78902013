// RMSNorm and LayerNorm.
#include <cfloat>

#include <fusedops/ops/norm/layer_norm.hpp>
#include <fusedops/ops/norm/rms_norm.hpp>

#include "pins.hpp"

namespace api::norms {

inline void rms_forward(const fo::context& ctx, matrix_in x, vector_in weight, matrix_out y,
                        const fo::rms_norm_options& options, matrix_in residual, matrix_out sum) {
  has_type<fo::status>(fo::rms_norm(ctx, x, weight, y, options));
  has_type<fo::status>(fo::rms_norm(ctx, x, weight, y));
  static_assert(is<fo::status, decltype(fo::rms_norm<fo::fixed_width<128>>(ctx, x, weight, y, options))>);
  has_type<fo::status>(fo::rms_norm<fo::any_width>(ctx, fo::add_residual(x, residual, sum), fo::none, y));
}

inline void layer_forward(const fo::context& ctx, matrix_in x, vector_in weight, vector_in bias, matrix_out y,
                          const fo::layer_norm_options& options) {
  has_type<fo::status>(fo::layer_norm(ctx, x, weight, bias, y, options));
  has_type<fo::status>(fo::layer_norm(ctx, x, weight, bias, y));
  static_assert(is<fo::status, decltype(fo::layer_norm<fo::fixed_width<128>>(ctx, x, weight, bias, y, options))>);
}

inline void backward(const fo::context& ctx, matrix_in dy, matrix_in x, vector_in weight, floats_in mean,
                     floats_in rstd, matrix_out dx, vector_out dweight, vector_out dbias,
                     const fo::norm_backward_options& options) {
  has_type<std::size_t>(fo::rms_norm_backward_workspace_bytes(ctx, dy, x, weight, rstd, dx, dweight, options));
  has_type<std::size_t>(fo::rms_norm_backward_workspace_bytes(ctx, dy, x, weight, rstd, dx, dweight));
  has_type<fo::status>(fo::rms_norm_backward(ctx, dy, x, weight, rstd, dx, dweight, options));
  has_type<fo::status>(fo::rms_norm_backward(ctx, dy, x, weight, rstd, dx, dweight));
  static_assert(is<fo::status, decltype(fo::rms_norm_backward<fo::fixed_width<128>>(ctx, dy, x, weight, rstd, dx,
                                                                                    dweight, options))>);
  has_type<std::size_t>(
      fo::layer_norm_backward_workspace_bytes(ctx, dy, x, weight, mean, rstd, dx, dweight, dbias, options));
  has_type<std::size_t>(fo::layer_norm_backward_workspace_bytes(ctx, dy, x, weight, mean, rstd, dx, dweight, dbias));
  has_type<fo::status>(fo::layer_norm_backward(ctx, dy, x, weight, mean, rstd, dx, dweight, dbias, options));
  has_type<fo::status>(fo::layer_norm_backward(ctx, dy, x, weight, mean, rstd, dx, dweight, dbias));
  static_assert(is<fo::status, decltype(fo::layer_norm_backward<fo::fixed_width<128>>(ctx, dy, x, weight, mean, rstd,
                                                                                      dx, dweight, dbias, options))>);
}

inline void fused_backward(const fo::context& ctx, matrix_in dy, matrix_in dsum, matrix_in y, vector_in weight,
                           vector_in bias, floats_in rstd, matrix_out dx) {
  has_type<fo::status>(fo::layer_norm_backward(ctx, fo::with_residual_grad(dy, dsum), fo::from_output(y, bias), weight,
                                               fo::none, rstd, dx, fo::none, fo::none));
  has_type<decltype(fo::from_output(y))>(fo::from_output(y, fo::none));
}

const test defaults([] {
  fo::rms_norm_options rms;
  begins_with(rms, member<float>(rms.eps, FLT_EPSILON), member<floats_out>(rms.rstd, fo::none),
              member<bool>(rms.zero_centered_weight, false));

  fo::layer_norm_options layer;
  begins_with(layer, member<float>(layer.eps, 1e-5F), member<floats_out>(layer.mean, fo::none),
              member<floats_out>(layer.rstd, fo::none), member<bool>(layer.zero_centered_weight, false));

  fo::norm_backward_options back;
  begins_with(back, member<bool>(back.zero_centered_weight, false), member<bool>(back.accumulate, false));
});

}  // namespace api::norms
