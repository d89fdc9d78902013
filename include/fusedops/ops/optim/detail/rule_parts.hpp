// What several rules are made of: moving averages, weight decay and norms.
#pragma once

#include "../../../device/math.hpp"
#include "../../../device/pack.hpp"
#include "../rule.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// average = keep average + take x
struct moving_average {
  float keep, take, log_keep;

  FUSEDOPS_DEVICE float operator()(float average, float x) const { return multiply_add(keep, average, take * x); }
  FUSEDOPS_DEVICE float of_squares(float average, float x) const { return multiply_add(keep, average, take * x * x); }

  /// Without averaging, x has the weight 1.
  FUSEDOPS_DEVICE moving_average averaging(bool averages) const { return {keep, averages ? take : 1, log_keep}; }

  /// 1 - beta^t
  FUSEDOPS_DEVICE float bias_correction(const step_info& step) const {
    return -expm1f(static_cast<float>(step.number) * log_keep);
  }
};

/// A beta. A fixed one's constants are derived in double: 1 - 0.999f is already wrong in its fifth digit.
class decay_rate {
 public:
  explicit decay_rate(const hyperparameter& beta) : beta_(beta), fixed_(derive(hyperparameter_access::exact(beta))) {}

  void declare(rule_checks& checks, const char* name) const {
    const double fixed = hyperparameter_access::exact(beta_);
    checks.call().require(fixed >= 0 && fixed < 1, "%s is %g, it must be in [0, 1)", name, fixed);
    checks.reads(name, beta_);
  }

  FUSEDOPS_DEVICE moving_average at(const step_info& step) const {
    if (hyperparameter_access::is_fixed(beta_)) return fixed_;
    const float beta = step[beta_];
    // Under fast math, logf has an absolute error, and this logarithm is tiny.
    return {beta, 1 - beta, log1pf(beta - 1)};
  }

 private:
  static moving_average derive(double beta) {
    return {static_cast<float>(beta), static_cast<float>(1 - beta),
            beta > 0 ? static_cast<float>(std::log(beta)) : -1000};
  }

  hyperparameter beta_;
  moving_average fixed_;
};

/// The options that Adam and its relatives share.
struct moment_settings {
  hyperparameter lr;
  decay_rate beta1, beta2;
  hyperparameter eps, weight_decay;
  bool bias_correction;

  template <class Options>
  explicit moment_settings(const Options& options)
      : lr(options.lr),
        beta1(options.beta1),
        beta2(options.beta2),
        eps(options.eps),
        weight_decay(options.weight_decay),
        bias_correction(options.bias_correction) {}

  void declare(rule_checks& checks) const {
    checks.reads("lr", lr);
    beta1.declare(checks, "beta1");
    beta2.declare(checks, "beta2");
    checks.reads("eps", eps);
    checks.reads("weight_decay", weight_decay);
  }
};

/// x + decay p. Without decay, a parameter that is not finite stays out of the states, as in PyTorch.
FUSEDOPS_DEVICE float with_decay(float x, float decay, float p) { return decay != 0 ? multiply_add(decay, p, x) : x; }

/// m / (sqrt(v) root_correction + eps)
FUSEDOPS_DEVICE float over_root(float m, float v, float root_correction, float eps) {
  return m * fast_reciprocal(multiply_add(fast_sqrt(v), root_correction, eps));
}

/// Takes two totals for each tensor, for `pair_of` to read.
struct store_pairs {
  float* pairs;

  FUSEDOPS_DEVICE void operator()(int tensor, const floats<2>& totals) const {
    pairs[index_t{2} * tensor] = totals[0];
    pairs[index_t{2} * tensor + 1] = totals[1];
  }
};

FUSEDOPS_DEVICE floats<2> pair_of(const float* pairs, int tensor) {
  return {{pairs[index_t{2} * tensor], pairs[index_t{2} * tensor + 1]}};
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
