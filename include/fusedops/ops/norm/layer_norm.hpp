// LayerNorm over the columns of each row.
#pragma once

#include "arguments.hpp"
#include "detail/backward.hpp"
#include "detail/forward.hpp"

FUSEDOPS_BEGIN_NAMESPACE

struct layer_norm_options {
  float eps = 1e-5F;
  vector_view<float> mean = {};       ///< [rows]; written if given, for backward
  vector_view<float> rstd = {};       ///< [rows]; likewise
  bool zero_centered_weight = false;  ///< scale by 1 + weight
};

namespace FUSEDOPS_DETAIL {
template <class X, class W, class B, class Y>
FUSEDOPS_HOST_DEVICE norm_forward_for<true, X, W, B, Y> bind_layer_norm(const X& x, const W& weight, const B& bias,
                                                                        const Y& y, const layer_norm_options& options) {
  return {as_input(x),  weight,       bias,        as_output(y),
          options.mean, options.rstd, options.eps, options.zero_centered_weight};
}
}  // namespace detail

/// y = (x - mean(x)) / sqrt(variance(x) + eps) * weight + bias
///
/// x             [rows, cols]: a matrix, `add_residual(...)`, or an input of your own
/// weight, bias  [cols], or `none`
/// y             [rows, cols]: a matrix, which may be exactly an input matrix, a quantized tensor, or another output
///
/// Fails, and writes nothing, on mismatched shapes, null or foreign pointers, other overlap, or a negative eps.
template <class Width = any_width, class Arch, class X, class W, class B, class Y>
FUSEDOPS_HIDDEN status layer_norm(const basic_context<Arch>& ctx, const X& x, const W& weight, const B& bias,
                                  const Y& y, const layer_norm_options& options = {}) {
  return detail::run_norm<op::layer_norm, Width>(ctx, "layer_norm",
                                                 detail::bind_layer_norm(x, weight, bias, y, options));
}

/// dy              [rows, cols]: a matrix, or `with_residual_grad(dy, dsum)`
/// x               [rows, cols]: forward's input (the sum, after `add_residual`), or `from_output(y, bias)`
/// weight          [cols], or `none`
/// mean, rstd      [rows], from forward; `from_output` needs no mean, and takes `none`
/// dx              [rows, cols]: a matrix, which may be exactly `dy`, `dsum` or `x`, or another output
/// dweight, dbias  [cols], or `none`; computing either needs a workspace
///
/// Fails, and writes nothing, as `layer_norm` does and on a short workspace.
template <class Width = any_width, class Arch, class DY, class X, class W, class DX, class DW, class DB>
FUSEDOPS_HIDDEN status layer_norm_backward(const basic_context<Arch>& ctx, const DY& dy, const X& x, const W& weight,
                                           vector_view<const float> mean, vector_view<const float> rstd, const DX& dx,
                                           const DW& dweight, const DB& dbias,
                                           const norm_backward_options& options = {}) {
  return detail::bind_norm_backward<true>(dy, x, weight, mean, rstd, dx, dweight, dbias, options)
      .template run<op::layer_norm, Width>(ctx, "layer_norm_backward");
}

/// Takes the arguments of `layer_norm_backward`, and looks only at their shapes and types.
template <class Arch, class DY, class X, class W, class DX, class DW, class DB>
FUSEDOPS_HIDDEN std::size_t layer_norm_backward_workspace_bytes(const basic_context<Arch>& ctx, const DY& dy,
                                                                const X& x, const W& weight,
                                                                vector_view<const float> mean,
                                                                vector_view<const float> rstd, const DX& dx,
                                                                const DW& dweight, const DB& dbias,
                                                                const norm_backward_options& options = {}) {
  return detail::bind_norm_backward<true>(dy, x, weight, mean, rstd, dx, dweight, dbias, options).workspace_bytes(ctx);
}

namespace device {

/// `layer_norm` of one row, from inside a kernel. The whole team must call it. Arguments are not checked.
template <class X, class W, class B, class Y>
FUSEDOPS_DEVICE void layer_norm(team threads, index_t row, const X& x, W weight, B bias, const Y& y,
                                const layer_norm_options& options = {}) {
  if constexpr (detail::require_row_output<Y>()) {
    detail::apply_to_row(threads, row, detail::bind_layer_norm(x, weight, bias, y, options));
  }
}

}  // namespace device
FUSEDOPS_END_NAMESPACE

#if defined(FUSEDOPS_PRECOMPILED)
#include <fusedops/precompiled/layer_norm.hpp>
#endif
