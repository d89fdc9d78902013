#pragma once

#include <fusedops/ops/loss/linear_cross_entropy.hpp>

#include "loss.hpp"

namespace glue {

template <bool WithGrad, class X, class Label, class Dx>
struct linear_cross_entropy {
  input<X> x, weight;
  input<Label> labels;
  output<float> loss;
  output<Dx> dx;
  output<float> dweight;
  loss_numbers numbers;

  fo::status operator()(const pass& how) const {
    const fo::linear_cross_entropy_options options{numbers.get()};
    if constexpr (WithGrad) {
      return GLUE_RUN_WITH_WORKSPACE(how, linear_cross_entropy_with_grad, x.matrix(), weight.matrix(), labels.vector(),
                                     loss.vector(), dx.matrix(), dweight.matrix(), options);
    } else {
      return GLUE_RUN_WITH_WORKSPACE(how, linear_cross_entropy, x.matrix(), weight.matrix(), labels.vector(),
                                     loss.vector(), options);
    }
  }
};

}  // namespace glue
