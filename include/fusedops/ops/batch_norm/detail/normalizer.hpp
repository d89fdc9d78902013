// The step from x to y, which backward repeats for the ReLU's gate, and so must share to the last bit.
#pragma once

#include "../../../device/math.hpp"
#include "../../../device/pack.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// The mean is not folded into the bias: beside a small deviation, their sum would cancel.
struct affine_terms {
  float mean;
  float scale;
  float bias;

  FUSEDOPS_DEVICE float operator()(float x) const { return multiply_add(x - mean, scale, bias); }
};

/// Either may be null.
template <class W, class B>
struct weight_and_bias {
  const W* weight;
  const B* bias;

  FUSEDOPS_DEVICE affine_terms terms(int channel, float mean, float rstd) const {
    W own_weight{};
    B own_bias{};
    if (weight != nullptr) own_weight = weight[channel];
    if (bias != nullptr) own_bias = bias[channel];
    return {mean, weight != nullptr ? static_cast<float>(own_weight) * rstd : rstd, static_cast<float>(own_bias)};
  }
};

/// `value`, or zero where a ReLU stops `activation`. NaN passes, as in PyTorch.
FUSEDOPS_DEVICE float relu_gated(bool relu, float activation, float value) {
  return relu && activation <= 0 ? 0 : value;
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
