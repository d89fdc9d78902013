// With g the unscaled and clipped gradient, and b the momentum buffer:
//
//   g = g + wd p, here or last
//   b = g in the first step, and then mu b + (1 - dampening) g
//   g = b, or with Nesterov g + mu b
//   p = p - lr g
//
// Where mu is zero, b takes no part. The first step then clears it, because a schedule may raise mu later.
#pragma once

#include "rule_parts.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

template <bool HasBuffer>
struct sgd_rule {
  hyperparameter lr, momentum, dampening, weight_decay;
  bool nesterov, decoupled;

  void declare(rule_checks& checks) const {
    using access = hyperparameter_access;
    checks.reads("lr", lr);
    checks.reads("momentum", momentum);
    checks.reads("dampening", dampening, 0, 1);
    checks.reads("weight_decay", weight_decay);
    checks.call().require(HasBuffer || access::is_always_zero(momentum), "momentum needs a momentum_buffer");
    checks.call().require(!nesterov || (!access::is_always_zero(momentum) && access::exact(dampening) == 0),
                          "nesterov needs a momentum and no dampening");
  }

  FUSEDOPS_DEVICE auto operator()(const step_info& step) const {
    const float rate = step[lr];
    const float decay = step[weight_decay];
    if constexpr (HasBuffer) {
      const float early_decay = decoupled ? 0 : decay;
      const float late_decay = decoupled ? decay : 0;
      const float mu = step[momentum];
      const bool is_first = step.number == 1;
      const float take = is_first ? 1 : 1 - step[dampening];
      const bool looks_ahead = nesterov;
      return [=](float grad, float& p, float& buffer) {
        const float g = with_decay(grad, early_decay, p);
        const float before = is_first ? 0 : buffer;
        const float average = multiply_add(mu, before, take * g);
        const float ahead = multiply_add(mu, average, g);
        const float with_momentum = looks_ahead ? ahead : average;
        buffer = mu != 0 ? average : before;
        p = multiply_add(-rate, with_decay(mu != 0 ? with_momentum : g, late_decay, p), p);
      };
    } else {
      return [=](float g, float& p) { p = multiply_add(-rate, with_decay(g, decay, p), p); };
    }
  }
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
