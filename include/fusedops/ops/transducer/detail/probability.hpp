// A probability as mantissa * 2^exponent, with both in floats.
//
// A path's probability is far below the smallest float. Its logarithm is in the thousands, where a float is good to
// 1e-4, and the gradient would inherit that as a relative error at every step. Here exponents are whole numbers, which
// add exactly, so each step costs one rounding of a mantissa.
#pragma once

#include "../../../device/math.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// The mantissa carries NaN. Arithmetic lets it grow, so a long chain must be `normalized` now and then.
struct alignas(8) probability {
  float mantissa;
  float exponent;

  /// Its exponent is finite, so that a sum of zeros never takes -inf from -inf.
  FUSEDOPS_DEVICE static probability zero() { return {0, -FLT_MAX}; }
  FUSEDOPS_DEVICE static probability one() { return {1, 0}; }

  /// exp(logarithm) * factor
  FUSEDOPS_DEVICE static probability from_log(float logarithm, float factor) {
    const float power = logarithm * log2_e;
    const float whole = fmaxf(rintf(power), -FLT_MAX);
    // Beyond 2^24 the rest is the product's rounding error, which has any size.
    const float rest = is_finite(power) ? clamped(multiply_add(logarithm, log2_e, -whole), -1.0F, 1.0F) : power;
    return probability{fast_exp2(rest) * factor, whole}.normalized();
  }

  /// With a mantissa in [1, 2), unless it is zero or NaN.
  FUSEDOPS_DEVICE probability normalized() const {
    const std::uint32_t field = bit_cast<std::uint32_t>(mantissa) & 0x7F800000U;
    return {mantissa * bit_cast<float>(0x7F000000U - field),
            exponent + static_cast<float>(static_cast<int>(field >> 23) - 127)};
  }

  FUSEDOPS_DEVICE float negative_log() const {
    const probability own = normalized();
    return 0 - (own.exponent + fast_log2(own.mantissa)) * ln_2;
  }

  FUSEDOPS_DEVICE float share_of(probability total) const {
    const probability part = normalized();
    const probability whole = total.normalized();
    return part.mantissa * fast_reciprocal(whole.mantissa) * fast_exp2(part.exponent - whole.exponent);
  }
};

FUSEDOPS_DEVICE probability operator*(probability a, probability b) {
  return {a.mantissa * b.mantissa, a.exponent + b.exponent};
}

/// `b` may be the one that is ready later.
FUSEDOPS_DEVICE probability operator+(probability a, probability b) {
  const float top = fmaxf(fmaxf(a.exponent, -FLT_MAX), b.exponent);
  return {multiply_add(b.mantissa, fast_exp2(b.exponent - top), a.mantissa * fast_exp2(a.exponent - top)), top};
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
