// At step t, with g the unscaled and clipped gradient, and n a number for each tensor:
//
//   n = sqrt(b2 n^2 + (1 - b2) |g|^2), or with the infinity norm b2 n + (1 - b2) |g|
//   d = n / sqrt(1 - b2^t) + eps
//   m = b1 m + (1 - b1) (g / d + wd p)      p = p - lr m / (1 - b1^t)
//
// or, if the decay is decoupled:
//
//   m = b1 m + (1 - b1) g                   p = p (1 - lr wd) - lr m / ((1 - b1^t) d)
#pragma once

#include "../../../device/tensor_list/tensor_totals.hpp"
#include "rule_parts.hpp"
#include "step_control.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

template <class Join>
struct novograd_measure {
  static constexpr int count = 1;
  using join = Join;

  FUSEDOPS_DEVICE auto operator()(const step_info& /*step*/) const {
    return [](float g) { return floats<1>{{g}}; };
  }
};

/// Takes a tensor's sum of squares or its largest magnitude into n.
struct average_norms {
  step_control control;
  decay_rate beta2;
  float* norms;
  bool infinity_norm, init_zero;

  FUSEDOPS_DEVICE void operator()(int tensor, const floats<1>& total) const {
    const step_info step = control.info_for(tensor);
    if (!control.admits(step, false)) return;
    float average = total[0];
    if (step.number > 1 || init_zero) {
      const float before = step.number > 1 ? norms[tensor] : 0;
      average = beta2.at(step)(infinity_norm ? before : before * before, average);
    }
    norms[tensor] = infinity_norm ? average : sqrtf(average);
  }
};

struct novograd_rule : moment_settings {
  bool grad_averaging, decoupled;
  const float* norms;

  template <class Options>
  novograd_rule(const Options& options, const float* of_tensors)
      : moment_settings(options),
        grad_averaging(options.grad_averaging),
        decoupled(options.decoupled_weight_decay),
        norms(of_tensors) {}

  FUSEDOPS_DEVICE auto operator()(const step_info& step) const {
    const moving_average first = beta1.at(step).averaging(grad_averaging);
    const float correction = bias_correction ? fast_reciprocal(first.bias_correction(step)) : 1;
    const float root_correction = bias_correction ? fast_rsqrt(beta2.at(step).bias_correction(step)) : 1;
    const float inverse = fast_reciprocal(multiply_add(norms[step.tensor], root_correction, step[eps]));
    const float rate = step[lr];
    const float decay = step[weight_decay];
    const float early_scale = decoupled ? 1 : inverse;
    const float early_decay = decoupled ? 0 : decay;
    const float step_size = rate * correction * (decoupled ? inverse : 1);
    const float shrink = decoupled ? multiply_add(-rate, decay, 1) : 1;
    return [=](float g, float& p, float& m) {
      m = first(m, with_decay(g * early_scale, early_decay, p));
      p = multiply_add(-step_size, m, p * shrink);
    };
  }
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
