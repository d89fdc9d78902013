// The focal loss of one element in float64, as it is defined: from the probabilities of both outcomes.
#pragma once

#include <fusedops/ops/loss/focal_loss_options.hpp>

#include "support/bounded.hpp"

namespace fusedops_test {

struct focal_element {
  bounded loss, slope;
};

/// `x` is finite or NaN.
inline focal_element focal_reference(double x, double target, const fo::focal_loss_options& options) {
  // Every probability inherits the error of one exponential, and that of a reciprocal or of the logarithm's fit.
  const double drift = 2 * roundoff * std::fabs(x) + 3 * approximation;
  const auto with_drift = [&](double value, double times = 1) { return computed(value, 0, times * drift); };
  const double p = 1 / (1 + std::exp(-x));
  const double not_p = 1 / (1 + std::exp(x));
  const double miss = p * (1 - target) + not_p * target;

  const double smoothing = options.label_smoothing;
  const bounded yes = computed(target * (1 - smoothing) + smoothing / 2, 0, 3 * roundoff);
  const bounded no = computed((1 - target) * (1 - smoothing) + smoothing / 2, 0, 3 * roundoff);
  const bounded entropy = with_drift(std::log1p(std::exp(-std::fabs(x)))) + (x > 0 ? no : yes) * std::fabs(x);
  const bounded entropy_slope = with_drift(p) * no - with_drift(not_p) * yes;

  const double log_miss = std::log(miss);
  const bounded focus = exponential(computed(log_miss, drift + 2 * approximation, approximation) * options.gamma);
  const bounded log_miss_slope = with_drift(p * not_p / miss, 2) * bounded(1 - 2 * target, 2 * roundoff);

  const double alpha = options.alpha;
  const bounded weighted =
      computed(alpha < 0 ? 1 : alpha * target + (1 - alpha) * (1 - target), 0, 4 * roundoff) * focus;
  return {weighted * entropy, weighted * entropy * log_miss_slope * options.gamma + weighted * entropy_slope};
}

}  // namespace fusedops_test
