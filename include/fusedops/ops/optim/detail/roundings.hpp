// The two ways in which an optimizer keeps more than 16 bits can hold: a remainder, or chance.
#pragma once

#include "../../../device/math.hpp"
#include "../../../device/pack.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

FUSEDOPS_DEVICE bool is_nan(float value) { return !(fabsf(value) <= infinity()); }

/// Floats whose bits are (upper << 16) + lower.
template <int Size>
struct split_pack {
  pack<bf16, Size> upper;
  pack<std::int16_t, Size> lower;

  FUSEDOPS_DEVICE static split_pack of(const floats<Size>& values) {
    // A NaN's carry could reach the sign, and its upper half alone could be infinity.
    const auto bits_of_value = [](float value) { return is_nan(value) ? 0x7FFF0000U : bits_in(value); };
    split_pack halves;
    FUSEDOPS_UNROLL
    for (int i = 0; i < Size / 2; ++i) {
      const std::uint32_t even = bits_of_value(values[2 * i]);
      const std::uint32_t odd = bits_of_value(values[2 * i + 1]);
      halves.upper.word[i] = ((even + 0x8000U) >> 16) | ((odd + 0x8000U) & 0xFFFF0000U);
      halves.lower.word[i] = (even & 0xFFFFU) | (odd << 16);
    }
    return halves;
  }

  FUSEDOPS_DEVICE floats<Size> joined() const {
    const auto widened = [](std::uint32_t half) { return static_cast<std::uint32_t>(static_cast<std::int16_t>(half)); };
    floats<Size> values;
    FUSEDOPS_UNROLL
    for (int i = 0; i < Size / 2; ++i) {
      values[2 * i] = float_of((upper.word[i] << 16) + widened(lower.word[i]));
      values[2 * i + 1] = float_of((upper.word[i] & 0xFFFF0000U) + widened(lower.word[i] >> 16));
    }
    return values;
  }
};

/// One of the two values of `T` around `value`. `random` has 16 bits, which are added below the last place of `T`.
template <class T>
FUSEDOPS_DEVICE float rounded_at_random(float value, std::uint32_t random) {
  std::uint32_t bits = 0;
  if constexpr (std::is_same_v<T, bf16>) {
    bits = (bits_in(value) + random) & 0xFFFF0000U;
  } else {
    // A subnormal has the same last place as the smallest normal number, which is lent to it.
    const float loan = fabsf(value) < 0x1p-14F ? 0x1p-14F : 0;
    const float magnitude = float_of((bits_in(fabsf(value) + loan) + (random >> 3)) & ~0x1FFFU) - loan;
    bits = bits_in(magnitude) | (bits_in(value) & ~magnitude_mask);
  }
  return is_nan(value) ? value : float_of(bits);
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
