// SwiGLU: silu(gate) * up.
#pragma once

#include "detail/gated.hpp"

FUSEDOPS_BEGIN_NAMESPACE

/// y = silu(gate) * up
///
/// All are [rows, cols]: matrices, or inputs and outputs of your own. `y` may be exactly `gate` or `up`.
/// Fails, and writes nothing, on mismatched shapes, null or foreign pointers, or other overlap.
template <class Width = any_width, class Arch, class Gate, class Up, class Y>
FUSEDOPS_HIDDEN status swiglu(const basic_context<Arch>& ctx, const Gate& gate, const Up& up, const Y& y) {
  return detail::run_gated<op::swiglu, Width, detail::silu>(ctx, "swiglu", detail::as_input(gate), detail::as_input(up),
                                                            detail::as_output(y));
}

/// The same for one matrix `x` of [rows, 2 * cols], whose first half is the gate.
template <class Width = any_width, class Arch, class T, class Y>
FUSEDOPS_HIDDEN status swiglu(const basic_context<Arch>& ctx, matrix_view<T> x, const Y& y) {
  const status packed = detail::check_packed("swiglu", "x", x);
  return packed.ok() ? swiglu<Width>(ctx, detail::half_of(x, 0), detail::half_of(x, 1), y) : packed;
}

/// All are [rows, cols]. Each output may be exactly one of the inputs. Fails as `swiglu` does.
template <class Width = any_width, class Arch, class DY, class Gate, class Up, class DGate, class DUp>
FUSEDOPS_HIDDEN status swiglu_backward(const basic_context<Arch>& ctx, const DY& dy, const Gate& gate, const Up& up,
                                       const DGate& dgate, const DUp& dup) {
  return detail::run_gated_backward<op::swiglu, Width, detail::silu>(ctx, "swiglu_backward", detail::as_input(dy),
                                                                     detail::as_input(gate), detail::as_input(up),
                                                                     detail::as_output(dgate), detail::as_output(dup));
}

/// The same for matrices `x` and `dx` of [rows, 2 * cols]. `dx` may be exactly `x`.
template <class Width = any_width, class Arch, class DY, class T, class U>
FUSEDOPS_HIDDEN status swiglu_backward(const basic_context<Arch>& ctx, const DY& dy, matrix_view<T> x,
                                       matrix_view<U> dx) {
  status packed = detail::check_packed("swiglu_backward", "x", x);
  if (packed.ok()) packed = detail::check_packed("swiglu_backward", "dx", dx);
  if (!packed.ok()) return packed;
  return swiglu_backward<Width>(ctx, dy, detail::half_of(x, 0), detail::half_of(x, 1), detail::half_of(dx, 0),
                                detail::half_of(dx, 1));
}

namespace device {

FUSEDOPS_DEVICE float swiglu(float gate, float up) { return detail::silu::value(gate) * up; }

FUSEDOPS_DEVICE void swiglu_backward(float dy, float gate, float up, float& dgate, float& dup) {
  detail::gated_gradient<detail::silu>(dy, gate, up, dgate, dup);
}

}  // namespace device
FUSEDOPS_END_NAMESPACE
