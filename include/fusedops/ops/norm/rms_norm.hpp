// RMSNorm over the columns of each row.
#pragma once

#include "arguments.hpp"
#include "detail/backward.hpp"
#include "detail/forward.hpp"

FUSEDOPS_BEGIN_NAMESPACE

struct rms_norm_options {
  float eps = FLT_EPSILON;
  vector_view<float> rstd = {};       ///< [rows]; written if given, for backward
  bool zero_centered_weight = false;  ///< scale by 1 + weight
};

namespace FUSEDOPS_DETAIL {
template <class X, class W, class Y>
FUSEDOPS_HOST_DEVICE norm_forward_for<false, X, W, none_t, Y> bind_rms_norm(const X& x, const W& weight, const Y& y,
                                                                            const rms_norm_options& options) {
  return {as_input(x), weight, {}, as_output(y), {}, options.rstd, options.eps, options.zero_centered_weight};
}
}  // namespace detail

/// y = x / sqrt(mean(x^2) + eps) * weight
///
/// x       [rows, cols]: a matrix, `add_residual(...)`, or an input of your own
/// weight  [cols], or `none`
/// y       [rows, cols]: a matrix, which may be exactly an input matrix, a quantized tensor, or another output
///
/// Fails, and writes nothing, on mismatched shapes, null or foreign pointers, other overlap, or a negative eps.
template <class Width = any_width, class Arch, class X, class W, class Y>
FUSEDOPS_HIDDEN status rms_norm(const basic_context<Arch>& ctx, const X& x, const W& weight, const Y& y,
                                const rms_norm_options& options = {}) {
  return detail::run_norm<op::rms_norm, Width>(ctx, "rms_norm", detail::bind_rms_norm(x, weight, y, options));
}

/// dy       [rows, cols]: a matrix, or `with_residual_grad(dy, dsum)`
/// x        [rows, cols]: forward's input (the sum, after `add_residual`), or `from_output(y)`
/// weight   [cols], or `none`
/// rstd     [rows], from forward
/// dx       [rows, cols]: a matrix, which may be exactly `dy`, `dsum` or `x`, or another output
/// dweight  [cols], or `none`; computing it needs a workspace
///
/// Fails, and writes nothing, as `rms_norm` does and on a short workspace.
template <class Width = any_width, class Arch, class DY, class X, class W, class DX, class DW>
FUSEDOPS_HIDDEN status rms_norm_backward(const basic_context<Arch>& ctx, const DY& dy, const X& x, const W& weight,
                                         vector_view<const float> rstd, const DX& dx, const DW& dweight,
                                         const norm_backward_options& options = {}) {
  return detail::bind_norm_backward<false>(dy, x, weight, {}, rstd, dx, dweight, none, options)
      .template run<op::rms_norm, Width>(ctx, "rms_norm_backward");
}

/// Takes the arguments of `rms_norm_backward`, and looks only at their shapes and types.
template <class Arch, class DY, class X, class W, class DX, class DW>
FUSEDOPS_HIDDEN std::size_t rms_norm_backward_workspace_bytes(const basic_context<Arch>& ctx, const DY& dy, const X& x,
                                                              const W& weight, vector_view<const float> rstd,
                                                              const DX& dx, const DW& dweight,
                                                              const norm_backward_options& options = {}) {
  return detail::bind_norm_backward<false>(dy, x, weight, {}, rstd, dx, dweight, none, options).workspace_bytes(ctx);
}

namespace device {

/// `rms_norm` of one row, from inside a kernel. The whole team must call it. Arguments are not checked.
template <class X, class W, class Y>
FUSEDOPS_DEVICE void rms_norm(team threads, index_t row, const X& x, W weight, const Y& y,
                              const rms_norm_options& options = {}) {
  if constexpr (detail::require_row_output<Y>()) {
    detail::apply_to_row(threads, row, detail::bind_rms_norm(x, weight, y, options));
  }
}

}  // namespace device
FUSEDOPS_END_NAMESPACE

#if defined(FUSEDOPS_PRECOMPILED)
#include <fusedops/precompiled/rms_norm.hpp>
#endif
