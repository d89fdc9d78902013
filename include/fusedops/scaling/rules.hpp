// From an amax to a scale, for each kind of mode. docs/scaling.md has the formulas.
// Floats are compared as bits here, because --use_fast_math would flush the subnormals.
#pragma once

#include "../arch/backend.hpp"
#include "modes.hpp"

FUSEDOPS_BEGIN_NAMESPACE
// Not hidden: quantized tensors hold one.
namespace detail {

template <class Scale>
struct chosen_scale {
  float multiplier;
  Scale stored;
};

}  // namespace detail

namespace FUSEDOPS_DETAIL {

inline constexpr std::uint32_t largest_float_bits = infinity_bits - 1;
inline constexpr std::uint32_t one_bits = 0x3F800000U;

FUSEDOPS_DEVICE bool is_positive_and_finite(std::uint32_t bits) { return bits - 1 < largest_float_bits; }

FUSEDOPS_DEVICE float unless_infinite(float value, std::uint32_t cap = largest_float_bits) {
  return bits_in(value) == infinity_bits ? float_of(cap) : value;
}

/// `cap` stands in for a multiplier that overflows.
template <class T, class Options>
FUSEDOPS_DEVICE chosen_scale<float> float_scale(float amax, const Options& options, std::uint32_t cap) {
  constexpr std::uint32_t largest = format_of<T>::largest;
  std::uint32_t bits = larger(bits_in(amax), bits_in(options.min_amax) & magnitude_mask);
  if (!is_positive_and_finite(bits)) bits = largest;
  if (options.power_of_two) {
    // The quotient's exponent is the difference of the bits, as no format's quotient rounds up to a power of two.
    const std::uint32_t power = smaller(largest + one_bits - bits, 2 * one_bits) & infinity_bits;
    return {float_of(power), float_of(larger(2 * one_bits - power, 1U << 22))};
  }
  const float multiplier = unless_infinite(exact_divide(float_of(largest), float_of(bits)), cap);
  return {multiplier, exact_divide(1, multiplier)};
}

template <class T>
FUSEDOPS_DEVICE chosen_scale<e8m0> mx_scale(float amax, e8m0_rule rule) {
  using format = format_of<T>;
  std::uint32_t code = 0;
  if (rule == e8m0_rule::round_up) {
    constexpr float inverse = 1 / largest_value<T>;
    const std::uint32_t ratio = bits_in(exact_multiply(amax, inverse));
    code = ratio <= (1U << 22) ? 0 : (ratio + 0x7FFFFFU) >> 23;
  } else {
    constexpr std::uint32_t top_exponent = (format::largest >> 23) - 127;
    const std::uint32_t half_step = rule == e8m0_rule::nearest ? 1U << (format::dropped_bits - 1) : 0;
    code = larger((bits_in(amax) + half_step) >> 23, top_exponent) - top_exponent;
  }
  if (bits_in(amax) >= infinity_bits) code = bits_in(amax) == infinity_bits ? 0xFE : 0xFF;
  return {decode_e8m0(code == 0xFF ? code : 0xFE - code), bit_cast<e8m0>(static_cast<std::uint8_t>(code))};
}

}  // namespace detail

// Not hidden: a lambda of the public view holds one.
namespace detail {

/// The largest e4m3 block scale times the largest e2m1 element.
inline constexpr float nvfp4_range = 448 * 6;

class nvfp4_rule {
 public:
  FUSEDOPS_DEVICE explicit nvfp4_rule(float tensor_amax) {
    const float divisor = is_positive_and_finite(bits_in(tensor_amax)) ? tensor_amax : nvfp4_range;
    const float multiplier = unless_infinite(exact_divide(nvfp4_range, divisor));
    amax_to_scale_ = exact_multiply(multiplier, 1.0F / 6);
    tensor_scale_ = exact_divide(1, multiplier);
  }

  FUSEDOPS_DEVICE chosen_scale<e4m3> operator()(float amax) const {
    const std::uint32_t code = encode_narrow_pair<e4m3>(exact_multiply(amax, amax_to_scale_), 0);
    const float scale = exact_multiply(decode_narrow_pair<e4m3>(code).low, tensor_scale_);
    return {unless_infinite(exact_divide(1, scale)), bit_cast<e4m3>(static_cast<std::uint8_t>(code))};
  }

 private:
  float amax_to_scale_;
  float tensor_scale_;
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
