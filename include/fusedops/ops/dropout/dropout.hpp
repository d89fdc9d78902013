// Dropout, alone or between a bias and a residual. The mask is never stored. docs/softmax.md defines it.
#pragma once

#include "detail/formulas.hpp"
#include "dropped.hpp"
#include "options.hpp"

FUSEDOPS_BEGIN_NAMESPACE

/// y = x * 0 where dropped, and x / (1 - probability) elsewhere
///
/// x  [rows, cols]: a matrix, or an input of your own
/// y  [rows, cols]: a matrix, which may be exactly `x`, a quantized tensor, or any other output
///
/// Fails, and writes nothing, on mismatched shapes, null or foreign pointers, other overlap, or a probability outside
/// [0, 1].
template <class Width = any_width, class Arch, class X, class Y>
FUSEDOPS_HIDDEN status dropout(const basic_context<Arch>& ctx, const X& x, const Y& y, const dropout_options& options) {
  if constexpr (detail::require_no_bias_grad<Y>()) {
    return detail::run_dropout<Width>(ctx, {"dropout", "x", "y"}, detail::bind_dropout(x, options), y);
  } else {
    return {};
  }
}

/// The backward of `dropout`, and of `bias_dropout_residual`, whose residual has the gradient `dy` itself.
///
/// dy       [rows, cols]: a matrix, or an input of your own
/// dx       [rows, cols]: a matrix, which may be exactly `dy`, or any other output, such as `with_bias_grad`
/// options  as in forward; a key on the device must still hold the same numbers
///
/// Fails, and writes nothing, as `dropout` does and on a short workspace.
template <class Width = any_width, class Arch, class DY, class DX>
FUSEDOPS_HIDDEN status dropout_backward(const basic_context<Arch>& ctx, const DY& dy, const DX& dx,
                                        const dropout_options& options) {
  return detail::run_dropout<Width>(ctx, {"dropout_backward", "dy", "dx"}, detail::bind_dropout(dy, options), dx);
}

/// Takes the arguments of `dropout_backward`, and looks only at their shapes and types. Only a bias gradient needs any.
template <class Arch, class DY, class DX>
FUSEDOPS_HIDDEN std::size_t dropout_backward_workspace_bytes(const basic_context<Arch>& /*ctx*/, const DY& /*dy*/,
                                                             const DX& dx, const dropout_options& /*options*/) {
  detail::workspace_claims claims;
  auto output = detail::as_output(dx);
  detail::claim_for(output, claims);
  return claims.needed();
}

/// As the first argument of `add_residual`: the dropout of `x + bias`. `bias` is [cols], or `none`.
template <class X, class Bias>
FUSEDOPS_HOST_DEVICE
detail::dropped_branch<std::remove_const_t<X>, detail::optional_element_t<Bias, std::remove_const_t<X>>>
dropped(matrix_view<X> x, Bias bias, const dropout_options& options) {
  return {x, bias, detail::dropout_mask(options)};
}

/// As a norm's input: writes what `bias_dropout_residual` would to `sum`, which may be `x` or `residual`, and
/// normalizes that.
template <class X, class Bias, class Residual, class Sum>
FUSEDOPS_HOST_DEVICE detail::residual_dropout_input<X, Bias, std::remove_const_t<Residual>, Sum> add_residual(
    const detail::dropped_branch<X, Bias>& branch, matrix_view<Residual> residual, matrix_view<Sum> sum) {
  return {{branch, residual}, sum};
}

/// y = residual + dropout(x + bias), rounded once
///
/// x, residual  [rows, cols]: matrices
/// bias         [cols], or `none`
/// y            [rows, cols]: a matrix, which may be exactly `x` or `residual`, or any other output
///
/// Fails, and writes nothing, as `dropout` does.
template <class Width = any_width, class Arch, class X, class Bias, class Residual, class Y>
FUSEDOPS_HIDDEN status bias_dropout_residual(const basic_context<Arch>& ctx, matrix_view<X> x, const Bias& bias,
                                             matrix_view<Residual> residual, const Y& y,
                                             const dropout_options& options) {
  if constexpr (detail::require_no_bias_grad<Y>()) {
    using x_type = std::remove_const_t<X>;
    const detail::residual_dropout<x_type, detail::optional_element_t<Bias, x_type>, std::remove_const_t<Residual>>
        source{dropped(x, bias, options), residual};
    return detail::run_dropout<Width>(ctx, {"bias_dropout_residual", "x", "y"}, source, y);
  } else {
    return {};
  }
}

FUSEDOPS_END_NAMESPACE
