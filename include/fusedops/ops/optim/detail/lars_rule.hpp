// With g the unscaled and clipped gradient, b the momentum buffer, and norms taken over a tensor:
//
//   rate = lr trust |p| / (|g| + wd |p| + eps), or lr if the trust or a norm is zero
//   d = -rate (g + wd p)      b = mu b + d      p = p + b, or with Nesterov p + mu b + d
#pragma once

#include "../../../device/tensor_list/tensor_totals.hpp"
#include "rule_parts.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

struct lars_measure {
  static constexpr int count = 2;
  using join = add_up;

  FUSEDOPS_DEVICE auto operator()(const step_info& /*step*/) const {
    return [](float g, float p) { return floats<2>{{g, p}}; };
  }
};

struct lars_rule {
  hyperparameter lr, momentum, weight_decay, trust_coefficient, eps;
  bool nesterov;
  const float* squares;

  void declare(rule_checks& checks) const {
    checks.reads("lr", lr);
    checks.reads("momentum", momentum);
    checks.reads("weight_decay", weight_decay);
    checks.reads("trust_coefficient", trust_coefficient);
    checks.reads("eps", eps);
  }

  FUSEDOPS_DEVICE auto operator()(const step_info& step) const {
    const floats<2> sums = pair_of(squares, step.tensor);
    const float g_norm = fast_sqrt(sums[0]);
    const float p_norm = fast_sqrt(sums[1]);
    const float decay = step[weight_decay];
    const float trust = step[trust_coefficient];
    const bool adapts = trust != 0 && g_norm != 0 && p_norm != 0;
    const float rate = step[lr] * (adapts ? trust * p_norm / (multiply_add(decay, p_norm, g_norm) + step[eps]) : 1);
    const float mu = step[momentum];
    const bool looks_ahead = nesterov;
    return [=](float g, float& p, float& buffer) {
      const float descent = -rate * with_decay(g, decay, p);
      buffer = multiply_add(mu, buffer, descent);
      p += looks_ahead ? multiply_add(mu, buffer, descent) : buffer;
    };
  }
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
