// An activation function, applied to every element. docs/activations.md lists the functions and what fuses.
#pragma once

#include "detail/calls.hpp"
#include "functions.hpp"

FUSEDOPS_BEGIN_NAMESPACE

/// y = f(x) * row_scale
///
/// f  one of `act`, or an activation of your own
/// x  [rows, cols]: a matrix, an input of your own, or `add_bias` of either
/// y  [rows, cols]: a matrix, which may be exactly `x`, a quantized tensor, or any other output
///
/// Fails, and writes nothing, on mismatched shapes, null or foreign pointers, or other overlap.
template <class Width = any_width, class Arch, class F, class X, class Y>
FUSEDOPS_HIDDEN status activate(const basic_context<Arch>& ctx, const F& f, const X& x, const Y& y,
                                const activation_options& options = {}) {
  return detail::run_activation<op::activate, Width>(ctx, "activate", detail::one_input(f, x, options), y);
}

/// dy  [rows, cols]: a matrix, an input of your own, or `with_row_scale_grad` of either
/// x   as in forward
/// dx  [rows, cols]: a matrix, which may be exactly `dy` or `x`, or any other output, such as `with_bias_grad`
///
/// Fails, and writes nothing, as `activate` does and on a short workspace.
template <class Width = any_width, class Arch, class F, class DY, class X, class DX>
FUSEDOPS_HIDDEN status activate_backward(const basic_context<Arch>& ctx, const F& f, const DY& dy, const X& x,
                                         const DX& dx, const activation_options& options = {}) {
  return detail::bind_plain_backward(f, dy, x, dx, options).template run<op::activate, Width>(ctx, "activate_backward");
}

/// Takes the arguments of `activate_backward`, and looks only at their shapes and types.
template <class Arch, class F, class DY, class X, class DX>
FUSEDOPS_HIDDEN std::size_t activate_backward_workspace_bytes(const basic_context<Arch>& /*ctx*/, const F& f,
                                                              const DY& dy, const X& x, const DX& dx,
                                                              const activation_options& options = {}) {
  return detail::bind_plain_backward(f, dy, x, dx, options).workspace_bytes();
}

FUSEDOPS_END_NAMESPACE

#if defined(FUSEDOPS_PRECOMPILED)
#include <fusedops/precompiled/activate.hpp>
#endif
