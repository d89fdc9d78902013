// At step t, with g the unscaled and clipped gradient, and norms taken over a tensor:
//
//   stage 1   g = g + wd p, unless the decay is decoupled
//             m = b1 m + (1 - b1) g      v = b2 v + (1 - b2) g^2
//             u = (m / (1 - b1^t)) / (sqrt(v / (1 - b2^t)) + eps), plus wd p if the decay is decoupled
//   stage 2   p = p - lr (|p| / |u|) u
//
// Stage 1 keeps only the sums of p^2 and u^2. Stage 2 derives u again, which moves no more bytes than storing it would
// and needs no buffer. So stage 1 takes u from the moments as they are stored.
#pragma once

#include "../../../device/tensor_list/tensor_totals.hpp"
#include "rule_parts.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

struct lamb_settings : moment_settings {
  bool grad_averaging, decoupled, always_adapt;

  template <class Options>
  explicit lamb_settings(const Options& options)
      : moment_settings(options),
        grad_averaging(options.grad_averaging),
        decoupled(options.decoupled_weight_decay),
        always_adapt(options.always_adapt) {}

  /// u, as a function of p, m and v.
  FUSEDOPS_DEVICE auto direction(const step_info& step) const {
    const float correction = bias_correction ? fast_reciprocal(beta1.at(step).bias_correction(step)) : 1;
    const float root_correction = bias_correction ? fast_rsqrt(beta2.at(step).bias_correction(step)) : 1;
    const float decay = decoupled ? step[weight_decay] : 0;
    const float floor = step[eps];
    return [=](float p, float m, float v) {
      return with_decay(correction * over_root(m, v, root_correction, floor), decay, p);
    };
  }
};

struct lamb_moments_rule {
  lamb_settings settings;

  FUSEDOPS_DEVICE auto operator()(const step_info& step) const {
    const moving_average first = settings.beta1.at(step).averaging(settings.grad_averaging);
    const moving_average second = settings.beta2.at(step);
    const float decay = settings.decoupled ? 0 : step[settings.weight_decay];
    return [=](float grad, float p, float& m, float& v) {
      const float g = with_decay(grad, decay, p);
      m = first(m, g);
      v = second.of_squares(v, g);
    };
  }
};

struct lamb_measure {
  static constexpr int count = 2;
  using join = add_up;

  lamb_settings settings;

  FUSEDOPS_DEVICE auto operator()(const step_info& step) const {
    const auto direction = settings.direction(step);
    return [=](float /*g*/, float p, float m, float v) { return floats<2>{{p, direction(p, m, v)}}; };
  }
};

struct lamb_apply_rule {
  lamb_settings settings;
  const float* squares;

  FUSEDOPS_DEVICE auto operator()(const step_info& step) const {
    const floats<2> sums = pair_of(squares, step.tensor);
    const bool adapts = (settings.always_adapt || step[settings.weight_decay] != 0) && sums[0] != 0 && sums[1] != 0;
    const float rate = step[settings.lr] * (adapts ? fast_sqrt(sums[0]) * fast_rsqrt(sums[1]) : 1);
    const auto direction = settings.direction(step);
    return [=](float& p, float m, float v) { p = multiply_add(-rate, direction(p, m, v), p); };
  }
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
