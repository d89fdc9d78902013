// What an optimizer step decides on the device: whether it happens, and the factor on its gradients.
#pragma once

#include "../../../arch/call.hpp"
#include "../../../device/math.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

struct step_control {
  std::int64_t* step;
  const float* grad_norm;  ///< of the gradients as stored, with the loss scale still in them
  scalar max_grad_norm;
  scalar loss_scale;
  bool skip_nonfinite;

  void declare(call_checks& op) const {
    op.writes_elements("step", vector(step, 1));
    if (grad_norm != nullptr) op.reads_elements("grad_norm", vector(grad_norm, 1));
    op.reads_scalar("max_grad_norm", max_grad_norm);
    op.reads_scalar("loss_scale", loss_scale);
    if (!max_grad_norm.is_on_device) op.in_range("max_grad_norm", max_grad_norm.value, 0, HUGE_VAL);
    if (!loss_scale.is_on_device) op.in_range("loss_scale", loss_scale.value, FLT_MIN, FLT_MAX);
    op.require(grad_norm != nullptr || (!max_grad_norm.is_on_device && max_grad_norm.value == 0),
               "max_grad_norm needs grad_norm, which l2_norm computes");
    op.require(grad_norm != nullptr || !skip_nonfinite, "skip_nonfinite needs grad_norm, which l2_norm computes");
  }

  FUSEDOPS_DEVICE bool skips() const { return skip_nonfinite && !is_finite(*grad_norm); }

  /// Undoes the loss scale, and clips as PyTorch's clip_grad_norm_ does. A NaN norm gives a NaN factor.
  FUSEDOPS_DEVICE float gradient_factor() const {
    const float unscale = 1 / loss_scale.get();
    const float limit = max_grad_norm.get();
    if (limit <= 0) return unscale;
    const float clip = limit / multiply_add(*grad_norm, unscale, 1e-6F);
    return clip >= 1 ? unscale : clip * unscale;
  }
};

/// A launch of its own: every block of the update reads the step, and none of them knows that it is the last.
struct advance_step_kernel {
  step_control control;

  FUSEDOPS_DEVICE void operator()(index_t /*block*/) const {
    if (!control.skips()) ++*control.step;
  }
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
