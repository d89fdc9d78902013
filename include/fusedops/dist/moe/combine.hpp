// Brings the experts' results home and adds up each token's, and sends the gradient of that sum back out.
//
// A name that ends in "r" has `plan.received_rows()` rows. Both calls fail, before their collective and with nothing
// written, on a plan that is not made, mismatched shapes, null or foreign pointers, any overlap with an output, or a
// short workspace. Each `_workspace_bytes` looks only at shapes, strides and types, and so needs no plan to be made.
#pragma once

#include "detail/trip_home.hpp"
#include "detail/trip_out.hpp"

FUSEDOPS_BEGIN_NAMESPACE

/// y[t] = the sum of token t's rows of yr on all ranks, in fp32, in the order in which its choices first name them.
///
/// yr  [rows, cols]. Unused rows may hold anything.
/// y   [tokens, cols]: a matrix, or an output of your own
template <class Width = any_width, class Arch, class Communicator, class T, class Y>
FUSEDOPS_HIDDEN status moe_combine(const basic_context<Arch>& ctx, const Communicator& ranks, matrix_view<T> yr,
                                   const moe_plan& plan, const Y& y) {
  return detail::run_trip_home<Width, /*HasWeights=*/false>(ctx, ranks, {"moe_combine", "y", "yr"},
                                                            detail::as_const(yr), plan, y, {});
}

template <class Arch, class Communicator, class T, class Y>
FUSEDOPS_HIDDEN std::size_t moe_combine_workspace_bytes(const basic_context<Arch>& /*ctx*/, const Communicator& ranks,
                                                        matrix_view<T> yr, const moe_plan& plan, const Y& /*y*/) {
  return detail::trip_home_bytes(plan, ranks.size(), detail::as_const(yr), {});
}

/// dyr is what `moe_dispatch` makes of dy.
///
/// dy   [tokens, cols]
/// dyr  [rows, cols]: a matrix, or FP8 that is `block_scaled<1, 128>` or `mx_scaled<1, 32>`. Rows travel as that.
template <class Width = any_width, class Arch, class Communicator, class DY, class DYR>
FUSEDOPS_HIDDEN status moe_combine_backward(const basic_context<Arch>& ctx, const Communicator& ranks,
                                            matrix_view<DY> dy, const moe_plan& plan, const DYR& dyr) {
  return detail::run_trip_out<Width>(ctx, ranks, {"moe_combine_backward", "dy", "dyr"}, dy, plan, dyr, none);
}

template <class Arch, class Communicator, class DY, class DYR>
FUSEDOPS_HIDDEN std::size_t moe_combine_backward_workspace_bytes(const basic_context<Arch>& /*ctx*/,
                                                                 const Communicator& ranks, matrix_view<DY> /*dy*/,
                                                                 const moe_plan& plan, const DYR& dyr) {
  return detail::trip_out_bytes<none_t, Arch, DY>(plan, ranks.size(), dyr);
}

FUSEDOPS_END_NAMESPACE
