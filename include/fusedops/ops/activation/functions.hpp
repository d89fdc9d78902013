// The activation functions, each with its `value` and `slope`.
//
// They run in memory-bound kernels, so none branches or takes more than two of the hardware's slow exp2 and reciprocal.
// `value` and `slope` spell what they have in common alike, and a kernel that calls both computes it once.
// fminf and fmaxf drop NaN, and appear only where it reaches the result by another way. `smaller` and `larger` keep a
// NaN in their first argument.
#pragma once

#include "../../core/integers.hpp"
#include "../../device/math.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// The sigmoid of some u, from `exponent` = -u * log2(e).
class logistic {
 public:
  FUSEDOPS_DEVICE explicit logistic(float exponent) : odds_(fast_exp2(exponent)), value_(fast_reciprocal(1 + odds_)) {}

  FUSEDOPS_DEVICE float slope() const { return value_ * complement(); }

  /// x * sigmoid(u), for a u that has the sign of x. The bound keeps -infinity from meeting zero.
  FUSEDOPS_DEVICE float times(float x) const { return fmaxf(x, -FLT_MAX) * value_; }

  /// The slope of that product, from `growth` = x * du/dx.
  FUSEDOPS_DEVICE float slope_of_product(float growth) const {
    return value_ * multiply_add(fminf(fmaxf(growth, -FLT_MAX), FLT_MAX), complement(), 1);
  }

 private:
  /// 1 - sigmoid(u), which as a difference would cancel. Infinite odds make the product NaN, and so the result 1.
  FUSEDOPS_DEVICE float complement() const { return fminf(odds_ * value_, 1); }

  float odds_, value_;
};

/// |x|, up to a point where the normal distribution's tail and density have both underflowed to zero.
FUSEDOPS_DEVICE float normal_distance(float x) { return smaller(fabsf(x), 16.0F); }

/// Phi(-a) for a in [0, 16], as 2^(P(a) - 1) with P(0) = 0.
///
/// P is the minimax fit of degree 9 to 1 + log2 Phi(-a) on [0, 13], by Lawson's iteration under the weight
/// Phi(-a) + 1e-4. The result is within 3e-7 of Phi(-a), and within 0.25% of it for as long as that is a normal number.
FUSEDOPS_DEVICE float normal_tail(float a) {
  float p = multiply_add(4.69716577e-9F, a, -1.77128555e-7F);
  p = multiply_add(p, a, 1.53288272e-6F);
  p = multiply_add(p, a, 2.63954062e-5F);
  p = multiply_add(p, a, -7.33393303e-4F);
  p = multiply_add(p, a, 7.939009e-3F);
  p = multiply_add(p, a, -5.31452075e-2F);
  p = multiply_add(p, a, -0.458993942F);
  p = multiply_add(p, a, -1.15112758F);
  return fast_exp2(multiply_add(p, a, -1));
}

}  // namespace detail

namespace act {

/// x * Phi(x), with Phi the normal distribution function.
struct gelu {
  FUSEDOPS_DEVICE float value(float x) const {
    const float a = detail::normal_distance(x);
    return detail::multiply_add(-a, detail::normal_tail(a), fmaxf(x, 0));
  }

  FUSEDOPS_DEVICE float slope(float x) const {
    constexpr float log2_of_peak_density = -1.3257480647361593F;  // of 1 / sqrt(2 pi)
    const float a = detail::normal_distance(x);
    const float density = detail::fast_exp2(detail::multiply_add(a * a, -detail::log2_e / 2, log2_of_peak_density));
    const float on_the_left = detail::multiply_add(-a, density, detail::normal_tail(a));
    return x < 0 ? on_the_left : 1 - on_the_left;
  }
};

/// x * (1 + tanh(u / 2)) / 2, which is x * sigmoid(u), with u = sqrt(8 / pi) * (x + 0.044715 x^3).
struct gelu_tanh {
  FUSEDOPS_DEVICE float value(float x) const { return gate(x).times(x); }
  FUSEDOPS_DEVICE float slope(float x) const {
    return gate(x).slope_of_product(x * detail::multiply_add(x * x, 3 * cubic, linear));
  }

 private:
  static constexpr float linear = 1.5957691216057308F;
  static constexpr float cubic = 0.07135481627260025F;

  FUSEDOPS_DEVICE static detail::logistic gate(float x) {
    return detail::logistic(x * detail::multiply_add(x * x, cubic * -detail::log2_e, linear * -detail::log2_e));
  }
};

/// x * sigmoid(1.702 x)
struct quick_gelu {
  FUSEDOPS_DEVICE float value(float x) const { return gate(x).times(x); }
  FUSEDOPS_DEVICE float slope(float x) const { return gate(x).slope_of_product(alpha * x); }

 private:
  static constexpr float alpha = 1.702F;

  FUSEDOPS_DEVICE static detail::logistic gate(float x) { return detail::logistic(x * (alpha * -detail::log2_e)); }
};

/// x * sigmoid(x). As in PyTorch, its value at -infinity is NaN.
struct silu {
  FUSEDOPS_DEVICE float value(float x) const { return x * detail::sigmoid(x); }
  FUSEDOPS_DEVICE float slope(float x) const { return detail::logistic(x * -detail::log2_e).slope_of_product(x); }
};

/// max(x, 0). Its slope at 0 is 0.
struct relu {
  FUSEDOPS_DEVICE float value(float x) const { return x <= 0 ? 0 : x; }
  FUSEDOPS_DEVICE float slope(float x) const { return x > 0 ? 1 : value(x); }
};

/// max(x, 0)^2
struct squared_relu {
  FUSEDOPS_DEVICE float value(float x) const { return relu{}.value(x) * relu{}.value(x); }
  FUSEDOPS_DEVICE float slope(float x) const { return 2 * relu{}.value(x); }
};

/// 1 / (1 + exp(-x))
struct sigmoid {
  FUSEDOPS_DEVICE float value(float x) const { return detail::sigmoid(x); }
  FUSEDOPS_DEVICE float slope(float x) const { return detail::logistic(x * -detail::log2_e).slope(); }
};

/// a * sigmoid(alpha * a) with a = min(x, limit). The gated forms also turn `up` into clamp(up, +-limit) + offset.
/// Gradients pass at the limits.
struct clamped_silu {
  float limit = 7;
  float alpha = 1.702F;
  float offset = 1;

  FUSEDOPS_DEVICE float value(float x) const { return gate(x).times(detail::smaller(x, limit)); }
  FUSEDOPS_DEVICE float slope(float x) const {
    const float below_limit = gate(x).slope_of_product(alpha * x);
    return x > limit ? 0 : below_limit;
  }

  FUSEDOPS_DEVICE float up_value(float up) const { return detail::clamped(up, -limit, limit) + offset; }
  FUSEDOPS_DEVICE float up_slope(float up) const {
    const float zero_or_nan = fabsf(up) > limit ? 0 : up;
    return fabsf(up) <= limit ? 1 : zero_or_nan;
  }

 private:
  FUSEDOPS_DEVICE detail::logistic gate(float x) const {
    return detail::logistic(detail::smaller(x, limit) * (alpha * -detail::log2_e));
  }
};

}  // namespace act
FUSEDOPS_END_NAMESPACE
