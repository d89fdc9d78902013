// SwiGLU, silu(gate) * up: the calls of gated.hpp, which describes them, with `act::silu`.
#pragma once

#include "detail/calls.hpp"
#include "functions.hpp"

FUSEDOPS_BEGIN_NAMESPACE

template <class Width = any_width, class Arch, class Gate, class Up, class Y, class = detail::unless_options<Y>>
FUSEDOPS_HIDDEN status swiglu(const basic_context<Arch>& ctx, const Gate& gate, const Up& up, const Y& y,
                              const activation_options& options = {}) {
  return detail::run_activation<op::swiglu, Width>(ctx, "swiglu", detail::two_inputs(act::silu{}, gate, up, options),
                                                   y);
}

template <class Width = any_width, class Arch, class X, class Y>
FUSEDOPS_HIDDEN status swiglu(const basic_context<Arch>& ctx, const X& x, const Y& y,
                              const activation_options& options = {}) {
  return detail::run_activation<op::swiglu, Width>(ctx, "swiglu", detail::packed_input(act::silu{}, x, options), y);
}

template <class Width = any_width, class Arch, class DY, class Gate, class Up, class DGate, class DUp>
FUSEDOPS_HIDDEN status swiglu_backward(const basic_context<Arch>& ctx, const DY& dy, const Gate& gate, const Up& up,
                                       const DGate& dgate, const DUp& dup, const activation_options& options = {}) {
  return detail::bind_gated_backward(act::silu{}, dy, gate, up, dgate, dup, options)
      .template run<op::swiglu, Width>(ctx, "swiglu_backward");
}

template <class Width = any_width, class Arch, class DY, class X, class DX>
FUSEDOPS_HIDDEN status swiglu_backward(const basic_context<Arch>& ctx, const DY& dy, const X& x, const DX& dx,
                                       const activation_options& options = {}) {
  return detail::bind_gated_backward(act::silu{}, dy, x, dx, options)
      .template run<op::swiglu, Width>(ctx, "swiglu_backward");
}

/// Takes the arguments of either `swiglu_backward`, and looks only at their shapes and types.
template <class Arch, class DY, class Gate, class Up, class DGate, class DUp>
FUSEDOPS_HIDDEN std::size_t swiglu_backward_workspace_bytes(const basic_context<Arch>& /*ctx*/, const DY& dy,
                                                            const Gate& gate, const Up& up, const DGate& dgate,
                                                            const DUp& dup, const activation_options& options = {}) {
  return detail::bind_gated_backward(act::silu{}, dy, gate, up, dgate, dup, options).workspace_bytes();
}

template <class Arch, class DY, class X, class DX>
FUSEDOPS_HIDDEN std::size_t swiglu_backward_workspace_bytes(const basic_context<Arch>& /*ctx*/, const DY& dy,
                                                            const X& x, const DX& dx,
                                                            const activation_options& options = {}) {
  return detail::bind_gated_backward(act::silu{}, dy, x, dx, options).workspace_bytes();
}

FUSEDOPS_END_NAMESPACE

#if defined(FUSEDOPS_PRECOMPILED)
#include <fusedops/precompiled/swiglu.hpp>
#endif
