// Element types as run-time values, with conversions that share no code with the library's.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "basics.hpp"

namespace fusedops_test {

enum class dtype : std::uint8_t { f32, f16, bf16, i64, i32, u8 };

template <class T>
inline constexpr dtype dtype_of = std::is_same_v<T, float>  ? dtype::f32
                                  : std::is_same_v<T, f16>  ? dtype::f16
                                  : std::is_same_v<T, bf16> ? dtype::bf16
                                  : sizeof(T) == 8          ? dtype::i64
                                  : sizeof(T) == 4          ? dtype::i32
                                                            : dtype::u8;

inline bool is_floating(dtype type) { return type <= dtype::bf16; }

inline index_t size_of(dtype type) {
  constexpr index_t sizes[] = {4, 2, 2, 8, 4, 1};
  return sizes[static_cast<int>(type)];
}

template <class T>
T read_as(const void* from) {
  T value;
  std::memcpy(static_cast<void*>(&value), from, sizeof(T));
  return value;
}

template <class T>
void write_as(void* to, T value) {
  std::memcpy(to, &value, sizeof(T));
}

/// To nearest even. Adding a power of two whose last place is the format's lets the CPU's adder do the rounding.
inline double round_to(dtype type, double value) {
  if (!is_floating(type) || !std::isfinite(value)) return value;
  if (type == dtype::f32) return static_cast<float>(value);
  const bool is_f16 = type == dtype::f16;
  const double magnitude = std::fabs(value);
  if (magnitude >= (is_f16 ? 65520 : 0x1.FFp127)) return std::copysign(HUGE_VAL, value);
  const double smallest_normal = is_f16 ? 0x1p-14 : 0x1p-126;
  const double normal = magnitude < smallest_normal ? smallest_normal : magnitude;
  const std::uint64_t exponent_bits = read_as<std::uint64_t>(&normal) >> 52 << 52;
  const double shifter = read_as<double>(&exponent_bits) * (is_f16 ? 0x1p42 : 0x1p45);
  return std::copysign(magnitude + shifter - shifter, value);
}

/// The values of all codes of a 16-bit format, from its definition.
inline numbers tabulate_format(int fraction_bits) {
  const int top_exponent = (1 << (15 - fraction_bits)) - 1;
  const int scale = top_exponent / 2 + fraction_bits;
  numbers values(65536);
  for (int code = 0; code < 32768; ++code) {
    const int exponent = code >> fraction_bits;
    const int fraction = code % (1 << fraction_bits);
    values[code] =
        exponent == 0 ? std::ldexp(fraction, 1 - scale) : std::ldexp(fraction + (1 << fraction_bits), exponent - scale);
    if (exponent == top_exponent) values[code] = fraction == 0 ? HUGE_VAL : NAN;
    values[code + 32768] = -values[code];
  }
  return values;
}

inline const numbers f16_values = tabulate_format(10);
inline const numbers bf16_values = tabulate_format(7);

inline double decode(dtype type, const char* from) {
  if (type == dtype::f32) return read_as<float>(from);
  if (is_floating(type)) return (type == dtype::f16 ? f16_values : bf16_values)[read_as<std::uint16_t>(from)];
  if (type == dtype::i64) return static_cast<double>(read_as<std::int64_t>(from));
  return type == dtype::i32 ? read_as<std::int32_t>(from) : read_as<std::uint8_t>(from);
}

inline std::uint16_t f16_code(float exact) {
  const float magnitude = std::fabs(exact);
  std::uint32_t code = (read_as<std::uint32_t>(&magnitude) >> 13) - ((127 - 15) << 10);
  if (magnitude < 0x1p-14F) code = static_cast<std::uint32_t>(magnitude * 0x1p24F);
  if (!std::isfinite(magnitude)) code = std::isnan(magnitude) ? 0x7E00 : 0x7C00;
  return static_cast<std::uint16_t>(code + (std::signbit(exact) ? 0x8000 : 0));
}

/// `exact` must be a value of the type.
inline void encode(dtype type, double exact, char* to) {
  const auto single = static_cast<float>(exact);
  switch (type) {
    case dtype::f32:
      return write_as(to, single);
    case dtype::f16:
      return write_as(to, f16_code(single));
    case dtype::bf16:
      return write_as(to, static_cast<std::uint16_t>(read_as<std::uint32_t>(&single) >> 16));
    case dtype::i64:
      return write_as(to, static_cast<std::int64_t>(exact));
    case dtype::i32:
      return write_as(to, static_cast<std::int32_t>(exact));
    case dtype::u8:
      return write_as(to, static_cast<std::uint8_t>(exact));
  }
}

}  // namespace fusedops_test
