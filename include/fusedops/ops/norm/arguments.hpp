// Argument types that fuse more work into rms_norm and layer_norm, and the options of their backward passes.
#pragma once

#include "../../device/inputs_outputs.hpp"

FUSEDOPS_BEGIN_NAMESPACE

struct norm_backward_options {
  bool zero_centered_weight = false;  ///< as in the forward call
  bool accumulate = false;            ///< add to the weight and bias gradients instead of overwriting them
};

// Not hidden: public functions return these.
namespace detail {

template <class X, class Residual, class Sum>
struct residual_input {
  using value_type = Sum;
  matrix_view<const X> x;
  matrix_view<const Residual> residual;
  matrix_view<Sum> sum;

  FUSEDOPS_HOST_DEVICE extents shape() const { return shape_of(x); }

  void declare(operands& call, const char* name) const {
    static_assert(are_floating<X, Residual, Sum>, "fusedops: add_residual takes views of float, f16 or bf16");
    require_same_shape(call, "residual", shape_of(residual), name, shape());
    require_same_shape(call, "sum", shape_of(sum), name, shape());
    call.reads(name, x);
    call.reads("residual", residual);
    call.writes("sum", sum);
  }

  /// The sum as rounded, so that backward, which reads the stored sum, sees the values that were normalized.
  template <class Site>
  FUSEDOPS_DEVICE pack<Sum, Site::size> load(const Site& at) const {
    const auto x_pack = load_pack(x, at);
    floats<Site::size> total = to_floats(load_pack(residual, at));
    const floats<Site::size> addend = to_floats(x_pack);
    FUSEDOPS_UNROLL
    for (int i = 0; i < Site::size; ++i) total[i] += addend[i];
    return to_pack<Sum>(total);
  }

  template <class Site>
  FUSEDOPS_DEVICE void after_load(const Site& at, const pack<Sum, Site::size>& total) const {
    store_pack(sum, at, total);
  }

  template <class Site>
  FUSEDOPS_DEVICE pack<Sum, Site::size> reload(const Site& at) const {
    return load_pack(sum, at);
  }

  FUSEDOPS_DEVICE residual_input for_row(row_number row) const {
    return {only_row(x, row.index), only_row(residual, row.index), only_row(sum, row.index)};
  }

  FUSEDOPS_DEVICE void prefetch(const row_slice& slice) const {
    prefetch_slice(x, slice);
    prefetch_slice(residual, slice);
  }
};

/// The gradient that reaches a norm. `Extra` is void when none arrives through a residual.
template <class T, class Extra>
struct norm_gradient {
  using value_type = T;
  using extra_type = std::conditional_t<std::is_void_v<Extra>, T, Extra>;
  static constexpr bool has_residual = !std::is_void_v<Extra>;
  matrix_view<const T> dy;
  matrix_view<const extra_type> dsum;
};

/// What forward kept for backward: its input, or its output and the bias that was added to it.
template <class T, class Bias, bool IsOutput>
struct norm_saved {
  using value_type = T;
  using bias_type = Bias;
  static constexpr bool is_output = IsOutput;
  matrix_view<const T> values;
  vector_view<const Bias> bias;
};

}  // namespace detail

/// As a norm's input: writes `sum = x + residual` and normalizes that. `sum` may be `x` or `residual`.
template <class X, class Residual, class Sum>
FUSEDOPS_HOST_DEVICE detail::residual_input<std::remove_const_t<X>, std::remove_const_t<Residual>, Sum> add_residual(
    matrix_view<X> x, matrix_view<Residual> residual, matrix_view<Sum> sum) {
  return {x, residual, sum};
}

/// As a norm backward's `dy`: adds `dsum`, the gradient that reaches the sum along the residual path, to `dx`.
template <class T, class Extra>
FUSEDOPS_HOST_DEVICE detail::norm_gradient<std::remove_const_t<T>, std::remove_const_t<Extra>> with_residual_grad(
    matrix_view<T> dy, matrix_view<Extra> dsum) {
  return {dy, dsum};
}

/// As a norm backward's `x`: rebuilds the normalized values from forward's output, so that `x` need not be kept.
/// This divides by the weight. It loses accuracy where the weight is small beside the bias, and takes 0 where it is 0.
template <class T, class Bias>
FUSEDOPS_HOST_DEVICE detail::norm_saved<std::remove_const_t<T>, std::remove_const_t<Bias>, true> from_output(
    matrix_view<T> y, vector_view<Bias> bias) {
  return {y, bias};
}

template <class T>
FUSEDOPS_HOST_DEVICE detail::norm_saved<std::remove_const_t<T>, std::remove_const_t<T>, true> from_output(
    matrix_view<T> y, none_t /*bias*/ = {}) {
  return {y, {}};
}

FUSEDOPS_END_NAMESPACE
