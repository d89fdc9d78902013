// What an optimizer step decides on the device: whether it happens, each tensor's group, and the gradients' factor.
#pragma once

#include "../../../arch/call.hpp"
#include "../../../device/math.hpp"
#include "../rule.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

struct step_control {
  step_options options;
  const std::int64_t* step = nullptr;
  std::uint32_t group_count = 0;
  std::uint32_t* fault_word = nullptr;

  FUSEDOPS_DEVICE bool skips() const {
    return (options.skip_nonfinite && !is_finite(*options.grad_norm)) ||
           (options.skip != nullptr && *options.skip != 0);
  }

  FUSEDOPS_DEVICE step_info info_for(int tensor) const {
    return {*step + 1, tensor, options.groups.data != nullptr ? options.groups.data[tensor] : tensor};
  }

  /// Whether the tensor takes this step. If its group is why it does not, a thread that `reports` raises the fault.
  FUSEDOPS_DEVICE bool admits(const step_info& info, bool reports) const {
    if (skips()) return false;
    if (static_cast<std::uint32_t>(info.group) < group_count) return true;
    if (reports && fault_word != nullptr) atomic_or(fault_word, fault::index_out_of_range);
    return false;
  }

  /// Undoes the loss scale, and clips as PyTorch's clip_grad_norm_ does. A NaN norm gives a NaN factor.
  FUSEDOPS_DEVICE float gradient_factor() const {
    const float sign = options.maximize ? -1 : 1;
    const float unscale = 1 / options.loss_scale.get();
    const float limit = options.max_grad_norm.get();
    if (limit <= 0) return sign * unscale;
    const float norm = options.grad_norm_is_squared ? sqrtf(*options.grad_norm) : *options.grad_norm;
    const float clip = limit / multiply_add(norm, unscale, 1e-6F);
    return sign * (clip >= 1 ? unscale : clip * unscale);
  }
};

/// A launch of its own: every block of the update reads the step, and none of them knows that it is the last.
struct advance_step_kernel {
  step_control control;
  std::int64_t* step;

  FUSEDOPS_DEVICE void operator()(index_t /*block*/) const {
    if (!control.skips()) ++*step;
  }
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
