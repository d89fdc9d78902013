// Gated activations: f(gate) * up. docs/activations.md lists the functions and what fuses.
#pragma once

#include "detail/calls.hpp"
#include "functions.hpp"

FUSEDOPS_BEGIN_NAMESPACE

/// y = f(gate) * up * row_scale
///
/// f         one of `act`, or an activation of your own
/// gate, up  [rows, cols]: matrices, inputs of your own, or `add_bias` of either
/// y         [rows, cols]: a matrix, which may be exactly `gate` or `up`, a quantized tensor, or any other output
///
/// Fails, and writes nothing, on mismatched shapes, null or foreign pointers, or other overlap.
template <class Width = any_width, class Arch, class F, class Gate, class Up, class Y,
          class = detail::unless_options<Y>>
FUSEDOPS_HIDDEN status gated(const basic_context<Arch>& ctx, const F& f, const Gate& gate, const Up& up, const Y& y,
                             const activation_options& options = {}) {
  return detail::run_activation<op::gated, Width>(ctx, "gated", detail::two_inputs(f, gate, up, options), y);
}

/// The same for one matrix `x` of [rows, 2 * cols], or `add_bias` of one, whose first half is the gate.
template <class Width = any_width, class Arch, class F, class X, class Y>
FUSEDOPS_HIDDEN status gated(const basic_context<Arch>& ctx, const F& f, const X& x, const Y& y,
                             const activation_options& options = {}) {
  return detail::run_activation<op::gated, Width>(ctx, "gated", detail::packed_input(f, x, options), y);
}

/// dy          [rows, cols]: a matrix, an input of your own, or `with_row_scale_grad` of either
/// dgate, dup  [rows, cols]: matrices, which may each be exactly an input, or other outputs, such as `with_bias_grad`
///
/// Fails, and writes nothing, as `gated` does and on a short workspace.
template <class Width = any_width, class Arch, class F, class DY, class Gate, class Up, class DGate, class DUp>
FUSEDOPS_HIDDEN status gated_backward(const basic_context<Arch>& ctx, const F& f, const DY& dy, const Gate& gate,
                                      const Up& up, const DGate& dgate, const DUp& dup,
                                      const activation_options& options = {}) {
  return detail::bind_gated_backward(f, dy, gate, up, dgate, dup, options)
      .template run<op::gated, Width>(ctx, "gated_backward");
}

/// The same for `x` and `dx` of [rows, 2 * cols]. A `dx` that is a matrix, or `with_bias_grad` of one, may be `x`.
template <class Width = any_width, class Arch, class F, class DY, class X, class DX>
FUSEDOPS_HIDDEN status gated_backward(const basic_context<Arch>& ctx, const F& f, const DY& dy, const X& x,
                                      const DX& dx, const activation_options& options = {}) {
  return detail::bind_gated_backward(f, dy, x, dx, options).template run<op::gated, Width>(ctx, "gated_backward");
}

/// Takes the arguments of either `gated_backward`, and looks only at their shapes and types.
template <class Arch, class F, class DY, class Gate, class Up, class DGate, class DUp>
FUSEDOPS_HIDDEN std::size_t gated_backward_workspace_bytes(const basic_context<Arch>& /*ctx*/, const F& f, const DY& dy,
                                                           const Gate& gate, const Up& up, const DGate& dgate,
                                                           const DUp& dup, const activation_options& options = {}) {
  return detail::bind_gated_backward(f, dy, gate, up, dgate, dup, options).workspace_bytes();
}

template <class Arch, class F, class DY, class X, class DX>
FUSEDOPS_HIDDEN std::size_t gated_backward_workspace_bytes(const basic_context<Arch>& /*ctx*/, const F& f, const DY& dy,
                                                           const X& x, const DX& dx,
                                                           const activation_options& options = {}) {
  return detail::bind_gated_backward(f, dy, x, dx, options).workspace_bytes();
}

FUSEDOPS_END_NAMESPACE

#if defined(FUSEDOPS_PRECOMPILED)
#include <fusedops/precompiled/gated.hpp>
#endif
