// The logarithm of the softmax over the columns of each row. docs/softmax.md describes masks and windows.
#pragma once

#include "arguments.hpp"
#include "detail/backward.hpp"
#include "detail/forward.hpp"

FUSEDOPS_BEGIN_NAMESPACE

/// y = z - log(sum(exp(z))), where z = scale * x. Hidden scores give -inf, even if all of a row's are hidden.
///
/// x  [rows, cols]: a matrix, an input of your own, or `masked` of either
/// y  [rows, cols]: a matrix, which may be exactly `x`, or an output of your own
///
/// Fails, and writes nothing, on mismatched shapes, null or foreign pointers, other overlap, or bad options.
template <class Width = any_width, class Arch, class X, class Y>
FUSEDOPS_HIDDEN status log_softmax(const basic_context<Arch>& ctx, const X& x, const Y& y,
                                   const softmax_options& options = {}) {
  return detail::run_softmax<Width>(ctx, "log_softmax", detail::bind_softmax<true>(x, y, options), options);
}

/// dy       [rows, cols]: a matrix, or an input of your own
/// y        [rows, cols]: forward's result. Where it is -inf, `dy` counts as 0 and `dx` is 0.
/// dx       [rows, cols]: a matrix, which may be exactly `dy` or `y`, or an output of your own
/// options  as in forward. A mask is not needed.
///
/// Fails, and writes nothing, as `log_softmax` does.
template <class Width = any_width, class Arch, class DY, class Y, class DX>
FUSEDOPS_HIDDEN status log_softmax_backward(const basic_context<Arch>& ctx, const DY& dy, matrix_view<Y> y,
                                            const DX& dx, const softmax_options& options = {}) {
  return detail::run_softmax_backward<Width>(ctx, "log_softmax_backward",
                                             detail::bind_softmax_backward<true>(dy, y, dx, options), options);
}

namespace device {

/// `log_softmax` of one row, from inside a kernel. The whole team must call it. Arguments are not checked.
template <class X, class Y>
FUSEDOPS_DEVICE void log_softmax(team threads, index_t row, const X& x, const Y& y,
                                 const softmax_options& options = {}) {
  if constexpr (detail::require_unscaled<Y>()) {
    detail::apply_to_row(threads, row, detail::bind_softmax<true>(x, y, options));
  }
}

/// The same for `log_softmax_backward`.
template <class DY, class Y, class DX>
FUSEDOPS_DEVICE void log_softmax_backward(team threads, index_t row, const DY& dy, matrix_view<Y> y, const DX& dx,
                                          const softmax_options& options = {}) {
  if constexpr (detail::require_unscaled<DX>()) {
    detail::apply_to_row(threads, row, detail::bind_softmax_backward<true>(dy, y, dx, options));
  }
}

}  // namespace device
FUSEDOPS_END_NAMESPACE

#if defined(FUSEDOPS_PRECOMPILED)
#include <fusedops/precompiled/log_softmax.hpp>
#endif
