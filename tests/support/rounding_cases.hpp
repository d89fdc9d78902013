// The floats on which a conversion to a 16-bit format can go wrong.
#pragma once

#include "dtype.hpp"

namespace fusedops_test {

/// Every value of the format, every tie between two of them, and the floats on either side of both.
inline std::vector<float> rounding_cases(dtype type) {
  const numbers& values = type == dtype::f16 ? f16_values : bf16_values;
  // NaN with only a low payload bit must not turn into infinity, nor one with all bits into zero.
  const std::uint32_t nan_bits[] = {0x7F800001, 0x7FFFFFFF, 0xFFFFFFFF, 0xFF800001};
  std::vector<float> cases = {HUGE_VALF, -HUGE_VALF, 0x1.FFFFFEp127F, -0x1.FFFFFEp127F};
  for (const std::uint32_t& bits : nan_bits) cases.push_back(read_as<float>(&bits));
  for (int code = 0; std::isfinite(values[code]); ++code) {
    const double gap =
        std::isfinite(values[code + 1]) ? values[code + 1] - values[code] : values[code] - values[code - 1];
    for (const double center : {values[code], values[code] + gap / 2}) {
      const auto exact = static_cast<float>(center);
      for (const float near : {std::nextafter(exact, -HUGE_VALF), exact, std::nextafter(exact, HUGE_VALF)}) {
        cases.insert(cases.end(), {near, -near});
      }
    }
  }
  return cases;
}

/// Unlike `==`, it tells the two zeros apart and takes NaN for NaN.
inline bool is_same_number(double a, double b) {
  return std::isnan(a) ? std::isnan(b) : a == b && std::signbit(a) == std::signbit(b);
}

}  // namespace fusedops_test
