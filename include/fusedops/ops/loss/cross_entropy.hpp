// Softmax cross entropy over the columns of each row.
//
// In all calls:
//   logits   [rows, cols]: a matrix, or an input of your own
//   labels   [rows] of int32, int64 or uint8. One that is neither a class nor `ignore_index` sets
//            `fault::label_out_of_range`, and makes its row's loss and gradient NaN.
//   loss     [rows] when the reduction is none, else [1]
//   dlogits  [rows, cols]: a matrix, which may be exactly `logits`, or an output of your own
//
// They fail, and write nothing, on mismatched shapes, null or foreign pointers, other overlap, options out of range, or
// a short workspace. Each `_workspace_bytes` takes its op's arguments, and looks only at shapes and options.
#pragma once

#include "detail/cross_entropy_calls.hpp"
#include "options.hpp"

FUSEDOPS_BEGIN_NAMESPACE

/// The loss alone.
template <class Width = any_width, class Arch, class Logits, class Label>
FUSEDOPS_HIDDEN status cross_entropy(const basic_context<Arch>& ctx, const Logits& logits, vector_view<Label> labels,
                                     vector_view<float> loss, const cross_entropy_options& options = {}) {
  return detail::run_cross_entropy<Width>(ctx, "cross_entropy", detail::as_input(logits), detail::as_const(labels),
                                          loss, none, options);
}

template <class Arch, class Logits, class Label>
FUSEDOPS_HIDDEN std::size_t cross_entropy_workspace_bytes(const basic_context<Arch>& /*ctx*/, const Logits& /*logits*/,
                                                          vector_view<Label> labels, vector_view<float> /*loss*/,
                                                          const cross_entropy_options& options = {}) {
  return detail::cross_entropy_plan(labels.size, options.reduction, true).workspace.bytes();
}

/// The loss, and its gradient times `grad_scale`, from one read of the logits.
template <class Width = any_width, class Arch, class Logits, class Label, class DLogits>
FUSEDOPS_HIDDEN status cross_entropy_with_grad(const basic_context<Arch>& ctx, const Logits& logits,
                                               vector_view<Label> labels, vector_view<float> loss,
                                               const DLogits& dlogits, const cross_entropy_options& options = {}) {
  return detail::run_cross_entropy<Width>(ctx, "cross_entropy_with_grad", detail::as_input(logits),
                                          detail::as_const(labels), loss, detail::as_output(dlogits), options);
}

template <class Arch, class Logits, class Label, class DLogits>
FUSEDOPS_HIDDEN std::size_t cross_entropy_with_grad_workspace_bytes(const basic_context<Arch>& ctx,
                                                                    const Logits& logits, vector_view<Label> labels,
                                                                    vector_view<float> loss, const DLogits& /*dlogits*/,
                                                                    const cross_entropy_options& options = {}) {
  return cross_entropy_workspace_bytes(ctx, logits, labels, loss, options);
}

/// The gradient alone. `dloss` has the shape of the loss, and `logsumexp` is what forward saved.
template <class Width = any_width, class Arch, class Logits, class Label, class DLogits>
FUSEDOPS_HIDDEN status cross_entropy_backward(const basic_context<Arch>& ctx, vector_view<const float> dloss,
                                              const Logits& logits, vector_view<Label> labels,
                                              vector_view<const float> logsumexp, const DLogits& dlogits,
                                              const cross_entropy_options& options = {}) {
  return detail::run_cross_entropy_backward<Width>(ctx, dloss, detail::as_input(logits), detail::as_const(labels),
                                                   logsumexp, detail::as_output(dlogits), options);
}

template <class Arch, class Logits, class Label, class DLogits>
FUSEDOPS_HIDDEN std::size_t cross_entropy_backward_workspace_bytes(const basic_context<Arch>& /*ctx*/,
                                                                   vector_view<const float> /*dloss*/,
                                                                   const Logits& /*logits*/, vector_view<Label> labels,
                                                                   vector_view<const float> /*logsumexp*/,
                                                                   const DLogits& /*dlogits*/,
                                                                   const cross_entropy_options& options = {}) {
  return detail::cross_entropy_plan(labels.size, options.reduction, false).workspace.bytes();
}

namespace device {

/// The loss of one row, from inside a kernel. The whole team must call it, and all get the result. The reduction does
/// not apply, and arguments are not checked.
template <class Logits>
FUSEDOPS_DEVICE float cross_entropy(team threads, index_t row, const Logits& logits, index_t label,
                                    const cross_entropy_options& options = {}) {
  using formula = detail::cross_entropy_of_one<detail::input_t<Logits>, none_t>;
  return detail::apply_to_row(threads, row, formula{detail::as_input(logits), {}, label, options});
}

/// The same, and writes the row's gradient times `grad_scale`.
template <class Logits, class DLogits>
FUSEDOPS_DEVICE float cross_entropy_with_grad(team threads, index_t row, const Logits& logits, index_t label,
                                              const DLogits& dlogits, const cross_entropy_options& options = {}) {
  detail::require_unscaled<DLogits>();
  using formula = detail::cross_entropy_of_one<detail::input_t<Logits>, detail::output_t<DLogits>>;
  return detail::apply_to_row(threads, row,
                              formula{detail::as_input(logits), detail::as_output(dlogits), label, options});
}

}  // namespace device
FUSEDOPS_END_NAMESPACE

#if defined(FUSEDOPS_PRECOMPILED)
#include <fusedops/precompiled/cross_entropy.hpp>
#endif
