// Storage types. They hold bits and convert; arithmetic is done in float.
#pragma once

#include <cstdint>
#include <type_traits>

#include "integers.hpp"

FUSEDOPS_BEGIN_NAMESPACE

namespace FUSEDOPS_DETAIL {

/// Drops the low `bits` bits, rounding to nearest and ties to even.
FUSEDOPS_HOST_DEVICE std::uint32_t shift_to_nearest_even(std::uint32_t value, std::uint32_t bits) {
  return (value + (1U << (bits - 1)) - 1 + ((value >> bits) & 1)) >> bits;
}

FUSEDOPS_HOST_DEVICE std::uint16_t encode_bf16(float value) {
  const auto bits = bit_cast<std::uint32_t>(value);
  const bool is_nan = (bits & 0x7FFFFFFFU) > 0x7F800000U;
  return static_cast<std::uint16_t>(is_nan ? 0x7FFFU : shift_to_nearest_even(bits, 16));
}

FUSEDOPS_HOST_DEVICE std::uint16_t encode_f16(float value) {
  const auto bits = bit_cast<std::uint32_t>(value);
  const std::uint32_t magnitude = bits & 0x7FFFFFFFU;
  const std::uint32_t exponent = magnitude >> 23;
  if (magnitude > 0x7F800000U) return 0x7FFF;
  std::uint32_t code = 0;
  if (exponent >= 113) {  // normal in f16, whose bias is 112 less
    code = smaller(shift_to_nearest_even(magnitude - (112U << 23), 13), 0x7C00U);
  } else if (exponent >= 102) {  // subnormal; anything below 2^-25 rounds to zero
    code = shift_to_nearest_even((magnitude & 0x7FFFFFU) | 0x800000U, 126 - exponent);
  }
  return static_cast<std::uint16_t>(((bits >> 16) & 0x8000U) | code);
}

FUSEDOPS_HOST_DEVICE float decode_f16(std::uint16_t code) {
  const std::uint32_t sign = (code & 0x8000U) << 16;
  const std::uint32_t magnitude = code & 0x7FFFU;
  if (magnitude < 0x400U) {
    return bit_cast<float>(sign | bit_cast<std::uint32_t>(static_cast<float>(magnitude) * 0x1p-24F));
  }
  const std::uint32_t rebias = magnitude >= 0x7C00U ? 224U : 112U;
  return bit_cast<float>(sign | ((magnitude << 13) + (rebias << 23)));
}

}  // namespace detail

/// IEEE binary16.
struct f16 {
  std::uint16_t bits;

  f16() = default;
  FUSEDOPS_HOST_DEVICE explicit f16(float value) : bits(detail::encode_f16(value)) {}
  FUSEDOPS_HOST_DEVICE explicit operator float() const { return detail::decode_f16(bits); }
};

/// bfloat16: the upper half of a float.
struct bf16 {
  std::uint16_t bits;

  bf16() = default;
  FUSEDOPS_HOST_DEVICE explicit bf16(float value) : bits(detail::encode_bf16(value)) {}
  FUSEDOPS_HOST_DEVICE explicit operator float() const { return detail::bit_cast<float>(std::uint32_t{bits} << 16); }
};

namespace FUSEDOPS_DETAIL {

/// Our storage type for `T`. Each back end adds its vendor's types.
template <class T>
struct storage {
  using type = T;
};
template <class T>
struct storage<const T> {
  using type = const typename storage<T>::type;
};
template <class T>
using storage_t = typename storage<T>::type;

template <class T, class... Candidates>
inline constexpr bool is_one_of = (std::is_same_v<std::remove_const_t<T>, Candidates> || ...);

template <class... T>
inline constexpr bool are_floating = (is_one_of<T, float, f16, bf16> && ...);

template <class T>
inline constexpr bool is_index = is_one_of<T, int, long, long long, unsigned char>;

}  // namespace detail
FUSEDOPS_END_NAMESPACE
