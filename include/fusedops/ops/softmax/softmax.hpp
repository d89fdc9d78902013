// Softmax over the columns of each row. docs/softmax.md describes masks, windows and dropout.
#pragma once

#include "../../device/combined_outputs.hpp"
#include "arguments.hpp"
#include "detail/backward.hpp"
#include "detail/forward.hpp"

FUSEDOPS_BEGIN_NAMESPACE

/// y = exp(z) / sum(exp(z)), where z = scale * x. Hidden scores give 0, even if all of a row's are hidden.
///
/// x  [rows, cols]: a matrix, an input of your own, or `masked` of either
/// y  [rows, cols]: a matrix, which may be exactly `x`, an output of your own, or `both(y, dropped(...))`
///
/// Fails, and writes nothing, on mismatched shapes, null or foreign pointers, other overlap, or bad options.
template <class Width = any_width, class Arch, class X, class Y>
FUSEDOPS_HIDDEN status softmax(const basic_context<Arch>& ctx, const X& x, const Y& y,
                               const softmax_options& options = {}) {
  return detail::run_softmax<Width>(ctx, "softmax", detail::bind_softmax<false>(x, y, options), options);
}

/// dy       [rows, cols]: a matrix, an input of your own, or `dropped(...)` with forward's dropout options
/// y        [rows, cols]: forward's result, before any dropout
/// dx       [rows, cols]: a matrix, which may be exactly `dy` or `y`, or an output of your own
/// options  as in forward. A mask is not needed.
///
/// Fails, and writes nothing, as `softmax` does.
template <class Width = any_width, class Arch, class DY, class Y, class DX>
FUSEDOPS_HIDDEN status softmax_backward(const basic_context<Arch>& ctx, const DY& dy, matrix_view<Y> y, const DX& dx,
                                        const softmax_options& options = {}) {
  return detail::run_softmax_backward<Width>(ctx, "softmax_backward",
                                             detail::bind_softmax_backward<false>(dy, y, dx, options), options);
}

namespace device {

/// `softmax` of one row, from inside a kernel. The whole team must call it. Arguments are not checked.
template <class X, class Y>
FUSEDOPS_DEVICE void softmax(team threads, index_t row, const X& x, const Y& y, const softmax_options& options = {}) {
  if constexpr (detail::require_unscaled<Y>()) {
    detail::apply_to_row(threads, row, detail::bind_softmax<false>(x, y, options));
  }
}

/// The same for `softmax_backward`.
template <class DY, class Y, class DX>
FUSEDOPS_DEVICE void softmax_backward(team threads, index_t row, const DY& dy, matrix_view<Y> y, const DX& dx,
                                      const softmax_options& options = {}) {
  if constexpr (detail::require_unscaled<DX>()) {
    detail::apply_to_row(threads, row, detail::bind_softmax_backward<false>(dy, y, dx, options));
  }
}

}  // namespace device
FUSEDOPS_END_NAMESPACE

#if defined(FUSEDOPS_PRECOMPILED)
#include <fusedops/precompiled/softmax.hpp>
#endif
