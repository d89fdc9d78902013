// At step t, with g the unscaled and clipped gradient:
//
//   g = g + wd p, or if the decay is decoupled, p = p (1 - lr wd)
//   m = b1 m + (1 - b1) g      v = b2 v + (1 - b2) g^2
//   p = p - lr (m / (1 - b1^t)) / (sqrt(v / (1 - b2^t)) + eps)
#pragma once

#include "rule_parts.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

template <bool Decoupled>
struct adam_rule : moment_settings {
  using moment_settings::moment_settings;

  FUSEDOPS_DEVICE auto operator()(const step_info& step) const {
    const float rate = step[lr];
    const float decay = step[weight_decay];
    const float floor = step[eps];
    const moving_average first = beta1.at(step);
    const moving_average second = beta2.at(step);
    const float shrink = Decoupled ? multiply_add(-rate, decay, 1) : 1;
    const float step_size = bias_correction ? rate / first.bias_correction(step) : rate;
    const float root_correction = bias_correction ? fast_rsqrt(second.bias_correction(step)) : 1;
    return [=](float grad, float& p, float& m, float& v) {
      const float g = Decoupled ? grad : with_decay(grad, decay, p);
      m = first(m, g);
      v = second.of_squares(v, g);
      p = multiply_add(-step_size, over_root(m, v, root_correction, floor), p * shrink);
    };
  }
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
