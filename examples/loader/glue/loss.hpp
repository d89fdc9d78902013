#pragma once

#include <fusedops/ops/loss/cross_entropy.hpp>

#include "call.hpp"

namespace glue {

struct loss_numbers {
  double ignore_index, reduction, label_smoothing, z_loss, soft_cap;

  [[nodiscard]] fo::cross_entropy_options get() const {
    return {static_cast<index_t>(ignore_index), static_cast<fo::reduction>(reduction),
            static_cast<float>(label_smoothing), static_cast<float>(z_loss), static_cast<float>(soft_cap)};
  }
};

template <class X, class Label>
struct cross_entropy {
  input<X> logits;
  input<Label> labels;
  output<float> loss, logsumexp;
  loss_numbers numbers;

  fo::status operator()(const pass& how) const {
    fo::cross_entropy_options options = numbers.get();
    options.logsumexp = logsumexp.vector();
    return GLUE_RUN_WITH_WORKSPACE(how, cross_entropy, logits.matrix(), labels.vector(), loss.vector(), options);
  }
};

template <class X, class Label>
struct cross_entropy_backward {
  input<float> dloss;
  input<X> logits;
  input<Label> labels;
  input<float> logsumexp;
  output<X> dlogits;
  loss_numbers numbers;

  fo::status operator()(const pass& how) const {
    return GLUE_RUN_WITH_WORKSPACE(how, cross_entropy_backward, dloss.vector(), logits.matrix(), labels.vector(),
                                   logsumexp.vector(), dlogits.matrix(), numbers.get());
  }
};

}  // namespace glue
