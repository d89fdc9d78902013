// The options of the activations, and the argument types that fuse more work into them.
#pragma once

#include "../../device/inputs_outputs.hpp"

FUSEDOPS_BEGIN_NAMESPACE

struct activation_options {
  vector_view<const float> row_scale = {};  ///< [rows]; multiplies each row of the result, if given
};

// Not hidden: public functions return these.
namespace detail {

/// What an activation is applied to. `Bias` is void when there is none.
template <class Input, class Bias>
struct biased_input {
  using value_type = element_t<Input>;
  using bias_type = std::conditional_t<std::is_void_v<Bias>, value_type, Bias>;
  static constexpr bool has_bias = !std::is_void_v<Bias>;
  Input input;
  vector_view<const bias_type> bias;
};

/// The gradient that reaches an activation, and where that of the row scale goes.
template <class Input, bool HasRowSums>
struct incoming_gradient {
  using value_type = element_t<Input>;
  static constexpr bool has_row_sums = HasRowSums;
  Input input;
  vector_view<float> drow_scale;
};

}  // namespace detail

/// As an activation's `x`, `gate` or `up`: adds a value for each column. The sum is not rounded.
template <class X, class Bias>
FUSEDOPS_HIDDEN detail::biased_input<detail::input_t<X>, std::remove_const_t<Bias>> add_bias(const X& x,
                                                                                             vector_view<Bias> bias) {
  return {detail::as_input(x), bias};
}

/// As an activation backward's `dy`: also writes the gradient of `row_scale`. The call then needs a workspace.
template <class DY>
FUSEDOPS_HIDDEN detail::incoming_gradient<detail::input_t<DY>, true> with_row_scale_grad(
    const DY& dy, vector_view<float> drow_scale) {
  return {detail::as_input(dy), drow_scale};
}

FUSEDOPS_END_NAMESPACE
