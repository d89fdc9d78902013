// Batch norm in stages, between which ranks exchange one buffer each way:
//
//   forward    batch_norm_statistics, an all-gather, batch_norm_merge, batch_norm_apply
//   backward   batch_norm_backward_sums, an all-reduce, batch_norm_backward_apply
//
// Tensors, aliasing and errors are as in batch_norm.hpp. A rank may have no samples.
#pragma once

#include "arguments.hpp"
#include "detail/backward_calls.hpp"
#include "detail/forward_calls.hpp"

FUSEDOPS_BEGIN_NAMESPACE

/// This rank's statistics of `x`. It needs a workspace.
///
/// statistics  [batch_norm_statistics_size(channels)]
template <class Arch, class X>
FUSEDOPS_HIDDEN status batch_norm_statistics(const basic_context<Arch>& ctx, const X& x,
                                             vector_view<float> statistics) {
  return detail::run_statistics(ctx, x, statistics);
}

template <class Arch, class X>
FUSEDOPS_HIDDEN std::size_t batch_norm_statistics_workspace_bytes(const basic_context<Arch>& ctx, const X& x,
                                                                  vector_view<float> /*statistics*/) {
  return detail::statistics_workspace_bytes(ctx, x);
}

/// Joins the ranks' statistics. It writes `options.mean` and `options.rstd`, and updates the running statistics.
///
/// gathered  [ranks, batch_norm_statistics_size(channels)]; ranks that pass the same rows get the same bits
template <class Arch>
FUSEDOPS_HIDDEN status batch_norm_merge(const basic_context<Arch>& ctx, matrix_view<const float> gathered,
                                        const batch_norm_options& options) {
  return detail::run_merge(ctx, gathered, options);
}

/// Takes the arguments of `batch_norm`, but reads `options.mean` and `options.rstd`, and writes only `y`.
template <class Arch, class X, class W, class B, class Y>
FUSEDOPS_HIDDEN status batch_norm_apply(const basic_context<Arch>& ctx, const X& x, const W& weight, const B& bias,
                                        const Y& y, const batch_norm_options& options) {
  return detail::bind_batch_norm(x, weight, bias, y, options).apply(ctx);
}

/// All of `batch_norm_backward` but `dx`, for this rank's elements alone. It needs a workspace.
///
/// sums  [batch_norm_backward_sums_size(channels)], which the ranks then add up element by element
template <class Arch, class DY, class X, class W, class B, class DW, class DB>
FUSEDOPS_HIDDEN status batch_norm_backward_sums(const basic_context<Arch>& ctx, const DY& dy, const X& x,
                                                const W& weight, const B& bias, vector_view<const float> mean,
                                                vector_view<const float> rstd, vector_view<float> sums,
                                                const DW& dweight, const DB& dbias,
                                                const batch_norm_backward_options& options = {}) {
  return detail::bind_batch_norm_backward(dy, x, weight, bias, mean, rstd, options).run_sums(ctx, sums, dweight, dbias);
}

template <class Arch, class DY, class X, class W, class B, class DW, class DB>
FUSEDOPS_HIDDEN std::size_t batch_norm_backward_sums_workspace_bytes(
    const basic_context<Arch>& ctx, const DY& dy, const X& x, const W& weight, const B& bias,
    vector_view<const float> mean, vector_view<const float> rstd, vector_view<float> /*sums*/, const DW& /*dweight*/,
    const DB& /*dbias*/, const batch_norm_backward_options& options = {}) {
  return detail::bind_batch_norm_backward(dy, x, weight, bias, mean, rstd, options).sums_workspace_bytes(ctx);
}

/// `dx`, from the sums of all ranks. Of `through_relu` it reads only the `dresidual` that the first stage wrote.
template <class Arch, class DY, class X, class W, class B, class DX>
FUSEDOPS_HIDDEN status batch_norm_backward_apply(const basic_context<Arch>& ctx, const DY& dy, const X& x,
                                                 const W& weight, const B& bias, vector_view<const float> mean,
                                                 vector_view<const float> rstd, vector_view<const float> sums,
                                                 const DX& dx, const batch_norm_backward_options& options = {}) {
  return detail::bind_batch_norm_backward(dy, x, weight, bias, mean, rstd, options).apply(ctx, sums, dx);
}

FUSEDOPS_END_NAMESPACE
