// The user's optimizer of docs/optimizers.md.
#pragma once

#include <fusedops/ops/optim/optimizer_step.hpp>

#include "support/basics.hpp"

namespace fusedops_test {

struct lion {
  fo::hyperparameter lr, weight_decay;

  void declare(fo::rule_checks& checks) const {
    checks.reads("lr", lr);
    checks.reads("weight_decay", weight_decay);
  }

  FUSEDOPS_DEVICE auto operator()(const fo::step_info& step) const {
    return [rate = step[lr], decay = step[weight_decay]](float g, float& p, float& m) {
      const float blend = 0.9F * m + 0.1F * g;
      const float sign = blend > 0 ? 1 : blend < 0 ? -1 : blend;  // keeps NaN
      p -= rate * (sign + decay * p);
      m = 0.99F * m + 0.01F * g;
    };
  }
};

}  // namespace fusedops_test
