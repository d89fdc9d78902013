// The narrow formats as run-time values. A cast searches a table of the format's values, which is nothing like the
// library's bit arithmetic or a GPU's instruction. core/narrow_formats_test.cpp holds both against ml_dtypes.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "../basics.hpp"

namespace fusedops_test {

enum class format : std::uint8_t { e4m3, e5m2, e4m3_fnuz, e5m2_fnuz, e2m1 };

inline constexpr format all_formats[] = {format::e4m3, format::e5m2, format::e4m3_fnuz, format::e5m2_fnuz,
                                         format::e2m1};

template <class T>
inline constexpr format format_of = std::is_same_v<T, fo::e4m3>        ? format::e4m3
                                    : std::is_same_v<T, fo::e5m2>      ? format::e5m2
                                    : std::is_same_v<T, fo::e4m3_fnuz> ? format::e4m3_fnuz
                                    : std::is_same_v<T, fo::e5m2_fnuz> ? format::e5m2_fnuz
                                                                       : format::e2m1;

class format_table {
 public:
  const char* const name;
  const int mantissa_bits;
  const int sign_bit;
  const int nan_code;  ///< what a cast writes for NaN

  format_table(const char* label, int mantissa, int bias, int largest_code, int sign, int nan)
      : name(label), mantissa_bits(mantissa), sign_bit(sign), nan_code(nan) {
    const int steps = 1 << mantissa;
    for (int code = 0; code <= largest_code; ++code) {
      const int exponent = code / steps;
      const int significand = code % steps + (exponent == 0 ? 0 : steps);
      magnitudes_.push_back(std::ldexp(significand, std::max(exponent, 1) - bias - mantissa));
    }
  }

  [[nodiscard]] int codes() const { return 2 * sign_bit; }
  [[nodiscard]] float largest() const { return static_cast<float>(magnitudes_.back()); }
  /// The finite values from zero up, indexed by their codes.
  [[nodiscard]] const numbers& magnitudes() const { return magnitudes_; }

  [[nodiscard]] float value(int code) const {
    if (code == sign_bit && !has_negative_zero()) return NAN;
    const int place = code % sign_bit;
    // Of the codes past the largest, infinity is the one without mantissa bits.
    const double beyond = place % (1 << mantissa_bits) == 0 ? HUGE_VAL : NAN;
    const double magnitude = place <= largest_code() ? magnitudes_[place] : beyond;
    return static_cast<float>(code < sign_bit ? magnitude : -magnitude);
  }

  /// Ties go to the even code.
  [[nodiscard]] std::uint8_t nearest(float x) const {
    return cast(x, [](double fraction, int below) { return fraction > 0.5 || (fraction == 0.5 && below % 2 == 1); });
  }

  /// `random` has 16 bits.
  [[nodiscard]] std::uint8_t stochastic(float x, std::uint32_t random) const {
    return cast(x, [&](double fraction, int /*below*/) { return std::floor(fraction * 65536) + random >= 65536; });
  }

 private:
  [[nodiscard]] int largest_code() const { return static_cast<int>(magnitudes_.size()) - 1; }
  [[nodiscard]] bool has_negative_zero() const { return nan_code != sign_bit; }

  template <class RoundsUp>
  [[nodiscard]] std::uint8_t cast(float x, RoundsUp rounds_up) const {
    if (std::isnan(x)) return static_cast<std::uint8_t>(nan_code);
    const double magnitude = std::fabs(x);
    const double* table = magnitudes_.data();
    int code = static_cast<int>(std::upper_bound(table, table + magnitudes_.size(), magnitude) - table) - 1;
    if (code < largest_code() && rounds_up((magnitude - table[code]) / (table[code + 1] - table[code]), code)) ++code;
    const bool is_negative = std::signbit(x) && (code != 0 || has_negative_zero());
    return static_cast<std::uint8_t>(code + (is_negative ? sign_bit : 0));
  }

  numbers magnitudes_;
};

inline const format_table& table_of(format type) {
  static const format_table tables[] = {{"e4m3", 3, 7, 0x7E, 0x80, 0x7F},
                                        {"e5m2", 2, 15, 0x7B, 0x80, 0x7F},
                                        {"e4m3_fnuz", 3, 8, 0x7F, 0x80, 0x80},
                                        {"e5m2_fnuz", 2, 16, 0x7F, 0x80, 0x80},
                                        {"e2m1", 1, 1, 0x7, 0x8, 0x7}};
  return tables[static_cast<int>(type)];
}

inline float e8m0_value(int code) { return code == 255 ? NAN : std::ldexp(1.0F, code - 127); }

}  // namespace fusedops_test
