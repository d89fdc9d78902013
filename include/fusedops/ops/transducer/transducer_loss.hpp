// The RNN transducer's loss: minus the logarithm of the summed probability of all alignments of a sample's labels.
//
// In all calls:
//   logits   [rows, classes], with the rows that `layout` describes. Padding is not read.
//   labels   [batch, max_labels] of int32, int64 or uint8. One within its sample's length that is not a class sets
//            `fault::label_out_of_range`, and makes that sample's loss and gradient NaN.
//   loss     [batch] when the reduction is none, else [1]
//   dlogits  [rows, classes], which may be exactly `logits`. Padding gets zeros.
//
// They fail, and write nothing, on mismatched shapes, null or foreign pointers, other overlap, options out of range, or
// a short workspace. Each `_workspace_bytes` takes its op's arguments, and looks only at shapes and options.
#pragma once

#include "arguments.hpp"
#include "detail/loss_calls.hpp"

FUSEDOPS_BEGIN_NAMESPACE

/// The loss alone, from one read of the logits.
template <class Width = any_width, class Arch, class T, class Label>
FUSEDOPS_HIDDEN status transducer_loss(const basic_context<Arch>& ctx, matrix_view<T> logits, matrix_view<Label> labels,
                                       const transducer_layout& layout, vector_view<float> loss,
                                       const transducer_loss_options& options = {}) {
  return detail::run_transducer_loss<Width>(ctx, "transducer_loss", matrix_view<const T>(logits),
                                            matrix_view<const Label>(labels), layout, loss, none, options);
}

template <class Arch, class T, class Label>
FUSEDOPS_HIDDEN std::size_t transducer_loss_workspace_bytes(const basic_context<Arch>& /*ctx*/, matrix_view<T> logits,
                                                            matrix_view<Label> /*labels*/,
                                                            const transducer_layout& layout,
                                                            vector_view<float> /*loss*/,
                                                            const transducer_loss_options& options = {}) {
  return detail::transducer_loss_bytes(layout, logits.rows, false, options);
}

/// The loss, and its gradient times `grad_scale`, from two reads of the logits.
template <class Width = any_width, class Arch, class T, class Label, class Gradient>
FUSEDOPS_HIDDEN status transducer_loss_with_grad(const basic_context<Arch>& ctx, matrix_view<T> logits,
                                                 matrix_view<Label> labels, const transducer_layout& layout,
                                                 vector_view<float> loss, matrix_view<Gradient> dlogits,
                                                 const transducer_loss_options& options = {}) {
  return detail::run_transducer_loss<Width>(ctx, "transducer_loss_with_grad", matrix_view<const T>(logits),
                                            matrix_view<const Label>(labels), layout, loss, dlogits, options);
}

template <class Arch, class T, class Label, class Gradient>
FUSEDOPS_HIDDEN std::size_t transducer_loss_with_grad_workspace_bytes(
    const basic_context<Arch>& /*ctx*/, matrix_view<T> logits, matrix_view<Label> /*labels*/,
    const transducer_layout& layout, vector_view<float> /*loss*/, matrix_view<Gradient> /*dlogits*/,
    const transducer_loss_options& options = {}) {
  return detail::transducer_loss_bytes(layout, logits.rows, true, options);
}

/// The gradient alone. `dloss` has the shape of the loss. `saved` is what forward wrote to its `options.saved`, for the
/// same logits, labels, layout, `blank` and `fused_log_softmax`.
template <class Width = any_width, class Arch, class T, class Label, class Gradient>
FUSEDOPS_HIDDEN status transducer_loss_backward(const basic_context<Arch>& ctx, vector_view<const float> dloss,
                                                matrix_view<T> logits, matrix_view<Label> labels,
                                                const transducer_layout& layout, vector_view<const float> saved,
                                                matrix_view<Gradient> dlogits,
                                                const transducer_loss_options& options = {}) {
  return detail::run_transducer_loss_backward<Width>(ctx, dloss, matrix_view<const T>(logits),
                                                     matrix_view<const Label>(labels), layout, saved, dlogits, options);
}

template <class Arch, class T, class Label, class Gradient>
FUSEDOPS_HIDDEN std::size_t transducer_loss_backward_workspace_bytes(
    const basic_context<Arch>& /*ctx*/, vector_view<const float> /*dloss*/, matrix_view<T> /*logits*/,
    matrix_view<Label> /*labels*/, const transducer_layout& layout, vector_view<const float> /*saved*/,
    matrix_view<Gradient> /*dlogits*/, const transducer_loss_options& /*options*/ = {}) {
  return detail::sample_table_bytes(layout);
}

FUSEDOPS_END_NAMESPACE
