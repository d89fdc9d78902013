// The 8-bit and 4-bit formats, and their conversions in software. docs/scaling.md defines them.
// They have no meaning without a scale, so no op computes on a plain view of them.
#pragma once

#include "dtypes.hpp"

FUSEDOPS_BEGIN_NAMESPACE

struct e4m3;
struct e5m2;
struct e4m3_fnuz;
struct e5m2_fnuz;
struct e2m1;

namespace FUSEDOPS_DETAIL {

// Floats as bits. Magnitudes order as unsigned numbers, with NaN on top and no flushing of subnormals.
inline constexpr std::uint32_t magnitude_mask = 0x7FFFFFFFU;
inline constexpr std::uint32_t infinity_bits = 0x7F800000U;

FUSEDOPS_HOST_DEVICE std::uint32_t bits_in(float value) { return bit_cast<std::uint32_t>(value); }
FUSEDOPS_HOST_DEVICE float float_of(std::uint32_t bits) { return bit_cast<float>(bits); }

template <int Bits, int MantissaBits, int Bias, std::uint32_t LargestCode, std::uint32_t NanCode>
struct narrow_format {
  static constexpr int mantissa_bits = MantissaBits;
  static constexpr std::uint32_t largest_code = LargestCode;
  static constexpr std::uint32_t nan_code = NanCode;
  static constexpr std::uint32_t sign_bit = 1U << (Bits - 1);
  static constexpr bool has_negative_zero = NanCode != sign_bit;

  // In a float's terms.
  static constexpr int dropped_bits = 23 - MantissaBits;
  static constexpr std::uint32_t rebias = static_cast<std::uint32_t>(127 - Bias) << 23;
  static constexpr std::uint32_t smallest_normal = rebias + (1U << 23);
  static constexpr std::uint32_t largest = rebias + (LargestCode << dropped_bits);
};

template <class T>
struct format_of;
template <>
struct format_of<e4m3> : narrow_format<8, 3, 7, 0x7E, 0x7F> {};
template <>
struct format_of<e5m2> : narrow_format<8, 2, 15, 0x7B, 0x7F> {};
template <>
struct format_of<e4m3_fnuz> : narrow_format<8, 3, 8, 0x7F, 0x80> {};
template <>
struct format_of<e5m2_fnuz> : narrow_format<8, 2, 16, 0x7F, 0x80> {};
template <>
struct format_of<e2m1> : narrow_format<4, 1, 1, 0x7, 0x7> {};

template <class T>
inline constexpr bool is_fp8 = is_one_of<T, e4m3, e5m2, e4m3_fnuz, e5m2_fnuz>;

template <class T>
inline constexpr int bits_per_value = is_one_of<T, e2m1> ? 4 : 8 * bytes_of<T>;

/// The code of `value`, given the code of its magnitude.
template <class Format>
FUSEDOPS_HOST_DEVICE std::uint32_t with_sign_of(float value, std::uint32_t code) {
  const bool is_negative = bits_in(value) > magnitude_mask && (Format::has_negative_zero || code != 0);
  return (bits_in(value) & magnitude_mask) > infinity_bits ? Format::nan_code
                                                           : code | (is_negative ? Format::sign_bit : 0);
}

/// Adding a power of two whose last place is the format's step makes the float adder do the rounding.
template <class T>
FUSEDOPS_HOST_DEVICE std::uint32_t encode_narrow(float value) {
  using format = format_of<T>;
  const std::uint32_t magnitude = smaller(bits_in(value) & magnitude_mask, format::largest);
  const std::uint32_t binade = larger(magnitude & infinity_bits, format::smallest_normal);
  const std::uint32_t anchor = binade + (std::uint32_t{format::dropped_bits} << 23);
  const std::uint32_t steps = bits_in(float_of(magnitude) + float_of(anchor)) - anchor;
  return with_sign_of<format>(value, steps + ((binade - format::smallest_normal) >> format::dropped_bits));
}

/// `random` has 16 bits, which are added below the last place of the code.
template <class T>
FUSEDOPS_HOST_DEVICE std::uint32_t encode_narrow_stochastic(float value, std::uint32_t random) {
  using format = format_of<T>;
  const std::uint32_t magnitude = smaller(bits_in(value) & magnitude_mask, format::largest);
  const std::uint32_t binade = smaller(magnitude & infinity_bits, format::smallest_normal);
  const std::uint32_t shift = format::dropped_bits - 16 + ((format::smallest_normal - binade) >> 23);
  const std::uint32_t fixed_point = (magnitude - binade + (1U << 23)) >> smaller(shift, 31U);
  return with_sign_of<format>(value, (fixed_point + random) >> 16);
}

template <class T>
FUSEDOPS_HOST_DEVICE float decode_narrow(std::uint32_t code) {
  using format = format_of<T>;
  const std::uint32_t magnitude = code & (format::sign_bit - 1);
  const std::uint32_t shifted = magnitude << format::dropped_bits;
  // A subnormal is the normal number with its mantissa, less the implicit one.
  std::uint32_t bits = shifted >= (1U << 23)
                           ? shifted + format::rebias
                           : bits_in(float_of(shifted + format::smallest_normal) - float_of(format::smallest_normal));
  if (magnitude > format::largest_code) bits = std::is_same_v<T, e5m2> && magnitude == 0x7C ? infinity_bits : ~0U >> 1;
  if (!format::has_negative_zero && code == format::nan_code) return float_of(magnitude_mask);
  return float_of(bits | ((code & format::sign_bit) != 0 ? ~magnitude_mask : 0));
}

/// 2^(code - 127), of which the first is a subnormal float.
FUSEDOPS_HOST_DEVICE float decode_e8m0(std::uint32_t code) {
  return float_of(code == 0xFF ? magnitude_mask : larger(code << 23, 1U << 22));
}

FUSEDOPS_HOST_DEVICE std::uint32_t encode_e8m0(float value) {
  const std::uint32_t bits = bits_in(value);
  if (bits == 0 || bits > infinity_bits) return 0xFF;
  return bits < 0x600000U ? 0 : smaller((bits + (1U << 22)) >> 23, 0xFEU);
}

}  // namespace detail

// Not hidden: the public formats derive from it.
namespace detail {
template <class T>
struct fp8_storage {  // NOLINTBEGIN(bugprone-crtp-constructor-accessibility): the formats inherit the constructors
  std::uint8_t bits;

  fp8_storage() = default;
  FUSEDOPS_HOST_DEVICE explicit fp8_storage(float value) : bits(static_cast<std::uint8_t>(encode_narrow<T>(value))) {}
  FUSEDOPS_HOST_DEVICE explicit operator float() const { return decode_narrow<T>(bits); }
};  // NOLINTEND(bugprone-crtp-constructor-accessibility)
}  // namespace detail

struct e4m3 : detail::fp8_storage<e4m3> {
  using fp8_storage::fp8_storage;
};
struct e5m2 : detail::fp8_storage<e5m2> {
  using fp8_storage::fp8_storage;
};
struct e4m3_fnuz : detail::fp8_storage<e4m3_fnuz> {
  using fp8_storage::fp8_storage;
};
struct e5m2_fnuz : detail::fp8_storage<e5m2_fnuz> {
  using fp8_storage::fp8_storage;
};

/// Two values in a byte, the one with the even index in the low half.
struct e2m1 {
  std::uint8_t bits;

  e2m1() = default;
  FUSEDOPS_HOST_DEVICE e2m1(float even_value, float odd_value)
      : bits(static_cast<std::uint8_t>(detail::encode_narrow<e2m1>(even_value) |
                                       (detail::encode_narrow<e2m1>(odd_value) << 4))) {}
  [[nodiscard]] FUSEDOPS_HOST_DEVICE float even() const { return detail::decode_narrow<e2m1>(bits & 0xFU); }
  [[nodiscard]] FUSEDOPS_HOST_DEVICE float odd() const { return detail::decode_narrow<e2m1>(bits >> 4U); }
};

/// A power of two: the scale of the MX formats.
struct e8m0 {
  std::uint8_t bits;

  e8m0() = default;
  FUSEDOPS_HOST_DEVICE explicit e8m0(float value) : bits(static_cast<std::uint8_t>(detail::encode_e8m0(value))) {}
  FUSEDOPS_HOST_DEVICE explicit operator float() const { return detail::decode_e8m0(bits); }
};

template <class T>
inline constexpr float largest_value = T::is_not_a_narrow_format;
template <>
inline constexpr float largest_value<e4m3> = 448;
template <>
inline constexpr float largest_value<e5m2> = 57344;
template <>
inline constexpr float largest_value<e4m3_fnuz> = 240;
template <>
inline constexpr float largest_value<e5m2_fnuz> = 57344;
template <>
inline constexpr float largest_value<e2m1> = 6;
template <>
inline constexpr float largest_value<e8m0> = 0x1p127F;

FUSEDOPS_END_NAMESPACE
