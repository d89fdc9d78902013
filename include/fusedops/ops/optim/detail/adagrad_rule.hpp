// At step t, with g the unscaled and clipped gradient and rate = lr / (1 + (t - 1) lr_decay):
//
//   g = g + wd p, or if the decay is decoupled, p = p (1 - rate wd)
//   h = h + g^2      p = p - rate g / (sqrt(h) + eps)
#pragma once

#include "rule_parts.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

struct adagrad_rule {
  hyperparameter lr, lr_decay, weight_decay, eps;
  bool decoupled;

  void declare(rule_checks& checks) const {
    checks.reads("lr", lr);
    checks.reads("lr_decay", lr_decay);
    checks.reads("weight_decay", weight_decay);
    checks.reads("eps", eps);
  }

  FUSEDOPS_DEVICE auto operator()(const step_info& step) const {
    const float rate = step[lr] / multiply_add(static_cast<float>(step.number - 1), step[lr_decay], 1);
    const float decay = step[weight_decay];
    const float early_decay = decoupled ? 0 : decay;
    const float shrink = decoupled ? multiply_add(-rate, decay, 1) : 1;
    const float floor = step[eps];
    return [=](float grad, float& p, float& sum) {
      const float g = with_decay(grad, early_decay, p);
      sum = multiply_add(g, g, sum);
      p = multiply_add(-rate, over_root(g, sum, 1, floor), p * shrink);
    };
  }
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
