// Activations and their gated forms.
#include <fusedops/ops/activation/activate.hpp>
#include <fusedops/ops/activation/gated.hpp>
#include <fusedops/ops/activation/swiglu.hpp>

#include "pins.hpp"

namespace api::activations {

struct own_activation {
  FUSEDOPS_DEVICE float value(float x) const { return x * x; }
  FUSEDOPS_DEVICE float slope(float x) const { return 2 * x; }
  FUSEDOPS_DEVICE float up_value(float up) const { return up + 1; }
  FUSEDOPS_DEVICE float up_slope(float /*up*/) const { return 1; }
};

inline void plain(const fo::context& ctx, own_activation f, matrix_in x, matrix_out y, matrix_in dy, matrix_out dx,
                  const fo::activation_options& options) {
  has_type<fo::status>(fo::activate(ctx, f, x, y, options));
  has_type<fo::status>(fo::activate(ctx, f, x, y));
  static_assert(is<fo::status, decltype(fo::activate<fo::fixed_width<128>>(ctx, f, x, y, options))>);
  has_type<std::size_t>(fo::activate_backward_workspace_bytes(ctx, f, dy, x, dx, options));
  has_type<std::size_t>(fo::activate_backward_workspace_bytes(ctx, f, dy, x, dx));
  has_type<fo::status>(fo::activate_backward(ctx, f, dy, x, dx, options));
  has_type<fo::status>(fo::activate_backward(ctx, f, dy, x, dx));
  static_assert(is<fo::status, decltype(fo::activate_backward<fo::fixed_width<128>>(ctx, f, dy, x, dx, options))>);
}

inline void apart(const fo::context& ctx, fo::act::silu f, matrix_in gate, matrix_in up, matrix_out y, matrix_in dy,
                  matrix_out dgate, matrix_out dup, const fo::activation_options& options) {
  has_type<fo::status>(fo::gated(ctx, f, gate, up, y, options));
  has_type<fo::status>(fo::gated(ctx, f, gate, up, y));
  static_assert(is<fo::status, decltype(fo::gated<fo::fixed_width<128>>(ctx, f, gate, up, y, options))>);
  has_type<std::size_t>(fo::gated_backward_workspace_bytes(ctx, f, dy, gate, up, dgate, dup, options));
  has_type<std::size_t>(fo::gated_backward_workspace_bytes(ctx, f, dy, gate, up, dgate, dup));
  has_type<fo::status>(fo::gated_backward(ctx, f, dy, gate, up, dgate, dup, options));
  has_type<fo::status>(fo::gated_backward(ctx, f, dy, gate, up, dgate, dup));
  static_assert(
      is<fo::status, decltype(fo::gated_backward<fo::fixed_width<128>>(ctx, f, dy, gate, up, dgate, dup, options))>);
  has_type<fo::status>(fo::swiglu(ctx, gate, up, y, options));
  has_type<fo::status>(fo::swiglu(ctx, gate, up, y));
  static_assert(is<fo::status, decltype(fo::swiglu<fo::fixed_width<128>>(ctx, gate, up, y, options))>);
  has_type<std::size_t>(fo::swiglu_backward_workspace_bytes(ctx, dy, gate, up, dgate, dup, options));
  has_type<std::size_t>(fo::swiglu_backward_workspace_bytes(ctx, dy, gate, up, dgate, dup));
  has_type<fo::status>(fo::swiglu_backward(ctx, dy, gate, up, dgate, dup, options));
  has_type<fo::status>(fo::swiglu_backward(ctx, dy, gate, up, dgate, dup));
  static_assert(
      is<fo::status, decltype(fo::swiglu_backward<fo::fixed_width<128>>(ctx, dy, gate, up, dgate, dup, options))>);
}

inline void packed(const fo::context& ctx, fo::act::silu f, matrix_in x, matrix_out y, matrix_in dy, matrix_out dx,
                   const fo::activation_options& options) {
  has_type<fo::status>(fo::gated(ctx, f, x, y, options));
  has_type<fo::status>(fo::gated(ctx, f, x, y));
  static_assert(is<fo::status, decltype(fo::gated<fo::fixed_width<128>>(ctx, f, x, y, options))>);
  has_type<std::size_t>(fo::gated_backward_workspace_bytes(ctx, f, dy, x, dx, options));
  has_type<std::size_t>(fo::gated_backward_workspace_bytes(ctx, f, dy, x, dx));
  has_type<fo::status>(fo::gated_backward(ctx, f, dy, x, dx, options));
  has_type<fo::status>(fo::gated_backward(ctx, f, dy, x, dx));
  static_assert(is<fo::status, decltype(fo::gated_backward<fo::fixed_width<128>>(ctx, f, dy, x, dx, options))>);
  has_type<fo::status>(fo::swiglu(ctx, x, y, options));
  has_type<fo::status>(fo::swiglu(ctx, x, y));
  static_assert(is<fo::status, decltype(fo::swiglu<fo::fixed_width<128>>(ctx, x, y, options))>);
  has_type<std::size_t>(fo::swiglu_backward_workspace_bytes(ctx, dy, x, dx, options));
  has_type<std::size_t>(fo::swiglu_backward_workspace_bytes(ctx, dy, x, dx));
  has_type<fo::status>(fo::swiglu_backward(ctx, dy, x, dx, options));
  has_type<fo::status>(fo::swiglu_backward(ctx, dy, x, dx));
  static_assert(is<fo::status, decltype(fo::swiglu_backward<fo::fixed_width<128>>(ctx, dy, x, dx, options))>);
}

inline void fused(const fo::context& ctx, matrix_in dy, floats_out drow_scale, matrix_in x, vector_in bias,
                  matrix_out dx, vector_out dbias) {
  has_type<fo::status>(fo::gated_backward(ctx, own_activation{}, fo::with_row_scale_grad(dy, drow_scale),
                                          fo::add_bias(x, bias), x, fo::with_bias_grad(dx, dbias), dx));
}

template <class... F>
FUSEDOPS_DEVICE float values_and_slopes(float x) {
  return ((F{}.value(x) + F{}.slope(x)) + ...);
}
FUSEDOPS_DEVICE float inside_a_kernel(float x) {
  return values_and_slopes<fo::act::gelu, fo::act::gelu_tanh, fo::act::quick_gelu, fo::act::silu, fo::act::relu,
                           fo::act::squared_relu, fo::act::sigmoid, fo::act::clamped_silu>(x) +
         fo::act::clamped_silu{}.up_value(x) + fo::act::clamped_silu{}.up_slope(x);
}

const test defaults([] {
  fo::activation_options options;
  begins_with(options, member<floats_in>(options.row_scale, fo::none));

  fo::act::clamped_silu clamped;
  begins_with(clamped, member<float>(clamped.limit, 7), member<float>(clamped.alpha, 1.702F),
              member<float>(clamped.offset, 1));
});

}  // namespace api::activations
