// Float functions built on the hardware's exp2 and reciprocal, with the same accuracy under --use_fast_math.
#pragma once

#include <cfloat>
#include <cmath>

#include "../arch/backend.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

inline constexpr float log2_e = 1.4426950408889634F;
inline constexpr float ln_2 = 0.6931471805599453F;

FUSEDOPS_DEVICE float infinity() { return bit_cast<float>(0x7F800000U); }
FUSEDOPS_DEVICE float not_a_number() { return bit_cast<float>(0x7FFFFFFFU); }
FUSEDOPS_DEVICE bool is_finite(float x) { return (bit_cast<std::uint32_t>(x) & 0x7F800000U) != 0x7F800000U; }

/// Exact when the quotient is representable, as the mean of equal values must be. `divisor` is a normal number.
FUSEDOPS_DEVICE float divide(float dividend, float divisor) {
  const float inverse = fast_reciprocal(divisor);
  const float estimate = dividend * inverse;
  return is_finite(estimate) ? multiply_add(multiply_add(-estimate, divisor, dividend), inverse, estimate) : estimate;
}

FUSEDOPS_DEVICE float fast_exp(float x) { return fast_exp2(x * log2_e); }

FUSEDOPS_DEVICE float sigmoid(float x) { return fast_reciprocal(1 + fast_exp2(x * -log2_e)); }

/// Near zero the closed form cancels, and the series takes over.
FUSEDOPS_DEVICE float fast_tanh(float x) {
  const float square = x * x;
  const float series = multiply_add(multiply_add(square, -17.0F / 315, 2.0F / 15), square, -1.0F / 3);
  const float closed_form = multiply_add(-2, fast_reciprocal(1 + fast_exp2(x * (2 * log2_e))), 1);
  return square < 0.0625F ? multiply_add(x * square, series, x) : closed_form;
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
