// Batch normalization of channels-last and channels-first tensors, with a residual add and a ReLU.
//
// The tensors of a call are all matrices [rows, channels], whose rows are the samples' positions, or all planes.
#pragma once

#include "arguments.hpp"
#include "detail/backward_calls.hpp"
#include "detail/forward_calls.hpp"

FUSEDOPS_BEGIN_NAMESPACE

/// y = (x - mean) / sqrt(variance + eps) * weight + bias, with each channel's statistics
///
/// x             a matrix or planes
/// weight, bias  [channels], or `none`
/// y             as `x`, or `plus_residual(y, residual)`; it may be exactly `x` or `residual`
///
/// Training needs a workspace. Fails, and writes nothing, on mismatched shapes, null or foreign pointers, other
/// overlap, a short workspace, a negative eps, a fixed momentum outside [0, 1], or evaluation without running
/// statistics.
template <class Arch, class X, class W, class B, class Y>
FUSEDOPS_HIDDEN status batch_norm(const basic_context<Arch>& ctx, const X& x, const W& weight, const B& bias,
                                  const Y& y, const batch_norm_options& options = {}) {
  return detail::bind_batch_norm(x, weight, bias, y, options).run(ctx);
}

/// Takes the arguments of `batch_norm`, and looks only at their shapes, strides and types.
template <class Arch, class X, class W, class B, class Y>
FUSEDOPS_HIDDEN std::size_t batch_norm_workspace_bytes(const basic_context<Arch>& ctx, const X& x, const W& weight,
                                                       const B& bias, const Y& y,
                                                       const batch_norm_options& options = {}) {
  return detail::bind_batch_norm(x, weight, bias, y, options).workspace_bytes(ctx);
}

/// dy              as `x`, or `through_relu(dy, y, dresidual)`
/// x, weight, bias forward's inputs; the bias is used only to find a ReLU's gate again
/// mean, rstd      [channels], from forward, in evaluation too
/// dx              as `x`; it may be exactly `dy`, `x` or `y`, but not `dresidual`
/// dweight, dbias  [channels], or `none`
///
/// It needs a workspace. Fails, and writes nothing, as `batch_norm` does.
template <class Arch, class DY, class X, class W, class B, class DX, class DW, class DB>
FUSEDOPS_HIDDEN status batch_norm_backward(const basic_context<Arch>& ctx, const DY& dy, const X& x, const W& weight,
                                           const B& bias, vector_view<const float> mean, vector_view<const float> rstd,
                                           const DX& dx, const DW& dweight, const DB& dbias,
                                           const batch_norm_backward_options& options = {}) {
  return detail::bind_batch_norm_backward(dy, x, weight, bias, mean, rstd, options).run(ctx, dx, dweight, dbias);
}

/// Takes the arguments of `batch_norm_backward`, and looks only at their shapes, strides and types.
template <class Arch, class DY, class X, class W, class B, class DX, class DW, class DB>
FUSEDOPS_HIDDEN std::size_t batch_norm_backward_workspace_bytes(const basic_context<Arch>& ctx, const DY& dy,
                                                                const X& x, const W& weight, const B& bias,
                                                                vector_view<const float> mean,
                                                                vector_view<const float> rstd, const DX& /*dx*/,
                                                                const DW& dweight, const DB& dbias,
                                                                const batch_norm_backward_options& options = {}) {
  return detail::bind_batch_norm_backward(dy, x, weight, bias, mean, rstd, options)
      .workspace_bytes(ctx, dweight, dbias);
}

FUSEDOPS_END_NAMESPACE
