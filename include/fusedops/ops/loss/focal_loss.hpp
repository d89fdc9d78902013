// The sigmoid focal loss of each logit: (1 - p)^gamma times the binary cross entropy, with p the target's probability.
//
// In all calls:
//   logits   [rows, cols], with at most 2^30 columns
//   targets  either a matrix like `logits` with values in [0, 1], or labels: [rows] of int32, int64 or uint8, each the
//            column of its row's one positive. A label that is neither a class, `background_index` nor `ignore_index`
//            sets `fault::label_out_of_range`, and makes its row's loss and gradient NaN.
//   loss     a matrix like `logits` when the reduction is none, else a vector of one float
//   dlogits  a matrix like `logits`
//
// An output matrix may be exactly an input matrix. The calls fail, and write nothing, on mismatched shapes, null or
// foreign pointers, other overlap, options out of range, or a short workspace. Each `_workspace_bytes` takes its op's
// arguments, and looks only at shapes, types and options.
#pragma once

#include "detail/focal_call.hpp"
#include "focal_loss_options.hpp"

FUSEDOPS_BEGIN_NAMESPACE

/// The loss alone.
template <class Width = any_width, class Arch, class T, class Targets, class Loss>
FUSEDOPS_HIDDEN status focal_loss(const basic_context<Arch>& ctx, matrix_view<T> logits, Targets targets, Loss loss,
                                  const focal_loss_options& options = {}) {
  return detail::bind_focal(logits, targets, none, loss, none, options).template run<Width>(ctx, "focal_loss");
}

template <class Arch, class T, class Targets, class Loss>
FUSEDOPS_HIDDEN std::size_t focal_loss_workspace_bytes(const basic_context<Arch>& /*ctx*/, matrix_view<T> logits,
                                                       Targets targets, Loss loss,
                                                       const focal_loss_options& options = {}) {
  return detail::bind_focal(logits, targets, none, loss, none, options).workspace_bytes();
}

/// The loss, and its gradient times `grad_scale`, from one read of the logits.
template <class Width = any_width, class Arch, class T, class Targets, class Loss, class Gradient>
FUSEDOPS_HIDDEN status focal_loss_with_grad(const basic_context<Arch>& ctx, matrix_view<T> logits, Targets targets,
                                            Loss loss, matrix_view<Gradient> dlogits,
                                            const focal_loss_options& options = {}) {
  return detail::bind_focal(logits, targets, none, loss, dlogits, options)
      .template run<Width>(ctx, "focal_loss_with_grad");
}

template <class Arch, class T, class Targets, class Loss, class Gradient>
FUSEDOPS_HIDDEN std::size_t focal_loss_with_grad_workspace_bytes(const basic_context<Arch>& /*ctx*/,
                                                                 matrix_view<T> logits, Targets targets, Loss loss,
                                                                 matrix_view<Gradient> dlogits,
                                                                 const focal_loss_options& options = {}) {
  return detail::bind_focal(logits, targets, none, loss, dlogits, options).workspace_bytes();
}

/// The gradient alone. `dloss` has the shape of the loss. It needs nothing from forward.
template <class Width = any_width, class Arch, class DLoss, class T, class Targets, class Gradient>
FUSEDOPS_HIDDEN status focal_loss_backward(const basic_context<Arch>& ctx, DLoss dloss, matrix_view<T> logits,
                                           Targets targets, matrix_view<Gradient> dlogits,
                                           const focal_loss_options& options = {}) {
  return detail::bind_focal(logits, targets, detail::as_const(dloss), none, dlogits, options)
      .template run<Width>(ctx, "focal_loss_backward");
}

template <class Arch, class DLoss, class T, class Targets, class Gradient>
FUSEDOPS_HIDDEN std::size_t focal_loss_backward_workspace_bytes(const basic_context<Arch>& /*ctx*/, DLoss dloss,
                                                                matrix_view<T> logits, Targets targets,
                                                                matrix_view<Gradient> dlogits,
                                                                const focal_loss_options& options = {}) {
  return detail::bind_focal(logits, targets, detail::as_const(dloss), none, dlogits, options).workspace_bytes();
}

FUSEDOPS_END_NAMESPACE
