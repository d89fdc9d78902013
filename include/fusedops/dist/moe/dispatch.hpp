// Sends each token to the ranks of its experts, and brings the gradients of those copies home.
//
// A name that ends in "r" has `plan.received_rows()` rows. Both calls fail, before their collective and with nothing
// written, on a plan that is not made, mismatched shapes, null or foreign pointers, any overlap with an output, or a
// short workspace. Each `_workspace_bytes` looks only at shapes, strides and types, and so needs no plan to be made.
#pragma once

#include "detail/trip_home.hpp"
#include "detail/trip_out.hpp"

FUSEDOPS_BEGIN_NAMESPACE

/// Rows arrive by rank, and those of one rank by token. An unused row of a fixed capacity is zeros, with no expert.
///
/// x          [tokens, cols]
/// weights    [tokens, k]
/// xr         [rows, cols]: a matrix, or FP8 that is `block_scaled<1, 128>` or `mx_scaled<1, 32>`. Rows travel as that.
/// experts_r  [rows, k]: the expert's number on this rank, or -1 if it is not here
/// weights_r  [rows, k]: 0 where the expert is -1
template <class Width = any_width, class Arch, class Communicator, class X, class XR>
FUSEDOPS_HIDDEN status moe_dispatch(const basic_context<Arch>& ctx, const Communicator& ranks, matrix_view<X> x,
                                    const moe_plan& plan, matrix_view<const float> weights, const XR& xr,
                                    matrix_view<std::int32_t> experts_r, matrix_view<float> weights_r) {
  return detail::run_trip_out<Width>(ctx, ranks, {"moe_dispatch", "x", "xr"}, x, plan, xr,
                                     detail::outgoing_choices{weights, {experts_r, weights_r}});
}

template <class Arch, class Communicator, class X, class XR>
FUSEDOPS_HIDDEN std::size_t moe_dispatch_workspace_bytes(const basic_context<Arch>& /*ctx*/, const Communicator& ranks,
                                                         matrix_view<X> /*x*/, const moe_plan& plan,
                                                         matrix_view<const float> /*weights*/, const XR& xr,
                                                         matrix_view<std::int32_t> /*experts_r*/,
                                                         matrix_view<float> /*weights_r*/) {
  return detail::trip_out_bytes<detail::outgoing_choices, Arch, X>(plan, ranks.size(), xr);
}

/// dx is what `moe_combine` makes of dxr. dweights[t, j] comes from the rank of that choice, and is 0 if it has none.
///
/// dxr         [rows, cols]
/// dweights_r  [rows, k]
/// dx          [tokens, cols]: a matrix, or an output of your own
/// dweights    [tokens, k]
template <class Width = any_width, class Arch, class Communicator, class T, class DX>
FUSEDOPS_HIDDEN status moe_dispatch_backward(const basic_context<Arch>& ctx, const Communicator& ranks,
                                             matrix_view<T> dxr, const moe_plan& plan,
                                             matrix_view<const float> dweights_r, const DX& dx,
                                             matrix_view<float> dweights) {
  return detail::run_trip_home<Width, /*HasWeights=*/true>(ctx, ranks, {"moe_dispatch_backward", "dx", "dxr"},
                                                           detail::as_const(dxr), plan, dx, {dweights_r, dweights});
}

template <class Arch, class Communicator, class T, class DX>
FUSEDOPS_HIDDEN std::size_t moe_dispatch_backward_workspace_bytes(const basic_context<Arch>& /*ctx*/,
                                                                  const Communicator& ranks, matrix_view<T> dxr,
                                                                  const moe_plan& plan,
                                                                  matrix_view<const float> dweights_r, const DX& /*dx*/,
                                                                  matrix_view<float> /*dweights*/) {
  return detail::trip_home_bytes(plan, ranks.size(), detail::as_const(dxr), dweights_r);
}

FUSEDOPS_END_NAMESPACE
