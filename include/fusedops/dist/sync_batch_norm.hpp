// Batch norm over the samples of all ranks of a communicator. Over a communicator of a few ranks it is group batch
// norm.
//
// Tensors, options, aliasing and errors are as in ops/batch_norm/batch_norm.hpp. The ranks have the same channels and
// options, and any number of samples, also none. Training makes one collective in each pass, and evaluation makes none.
#pragma once

#include "detail/sync_batch_norm_calls.hpp"

FUSEDOPS_BEGIN_NAMESPACE

/// Every rank gets the same bits in `options.mean` and `options.rstd`, and the same update of its running statistics.
template <class Arch, class Communicator, class X, class W, class B, class Y>
FUSEDOPS_HIDDEN status sync_batch_norm(const basic_context<Arch>& ctx, const Communicator& ranks, const X& x,
                                       const W& weight, const B& bias, const Y& y,
                                       const batch_norm_options& options = {}) {
  return detail::sync_batch_norm_call(detail::bind_batch_norm(x, weight, bias, y, options)).run_across(ctx, ranks);
}

template <class Arch, class Communicator, class X, class W, class B, class Y>
FUSEDOPS_HIDDEN std::size_t sync_batch_norm_workspace_bytes(const basic_context<Arch>& ctx, const Communicator& ranks,
                                                            const X& x, const W& weight, const B& bias, const Y& y,
                                                            const batch_norm_options& options = {}) {
  return detail::sync_batch_norm_call(detail::bind_batch_norm(x, weight, bias, y, options))
      .bytes_across(ctx, ranks.size());
}

/// `dweight` and `dbias` are those of this rank's samples, to be added up like any other parameter's gradient.
template <class Arch, class Communicator, class DY, class X, class W, class B, class DX, class DW, class DB>
FUSEDOPS_HIDDEN status sync_batch_norm_backward(const basic_context<Arch>& ctx, const Communicator& ranks, const DY& dy,
                                                const X& x, const W& weight, const B& bias,
                                                vector_view<const float> mean, vector_view<const float> rstd,
                                                const DX& dx, const DW& dweight, const DB& dbias,
                                                const batch_norm_backward_options& options = {}) {
  const auto local = detail::bind_batch_norm_backward(dy, x, weight, bias, mean, rstd, options);
  return detail::sync_batch_norm_backward_call(local).run_across(ctx, ranks, dx, dweight, dbias);
}

template <class Arch, class Communicator, class DY, class X, class W, class B, class DX, class DW, class DB>
FUSEDOPS_HIDDEN std::size_t sync_batch_norm_backward_workspace_bytes(
    const basic_context<Arch>& ctx, const Communicator& /*ranks*/, const DY& dy, const X& x, const W& weight,
    const B& bias, vector_view<const float> mean, vector_view<const float> rstd, const DX& /*dx*/, const DW& dweight,
    const DB& dbias, const batch_norm_backward_options& options = {}) {
  return detail::bind_batch_norm_backward(dy, x, weight, bias, mean, rstd, options)
      .workspace_bytes(ctx, dweight, dbias);
}

FUSEDOPS_END_NAMESPACE
