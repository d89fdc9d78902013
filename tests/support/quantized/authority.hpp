// The casts that ml_dtypes makes, with the two changes that docs/scaling.md asks for: overflow saturates, and a NaN
// has one code.
#pragma once

#include "../rounding_cases.hpp"
#include "formats.hpp"
#include "ml_dtypes_tables.hpp"

namespace fusedops_test {

class authority {
 public:
  template <std::size_t Codes, std::size_t Steps>
  authority(const std::uint32_t (&values)[Codes], const std::uint64_t (&steps)[Steps], int nan_code)
      : values_(values, values + Codes), steps_(steps, steps + Steps), nan_code_(nan_code) {
    for (int code = 0; code < codes(); ++code) {
      if (std::isfinite(value(code))) largest_ = std::max(largest_, value(code));
    }
  }

  [[nodiscard]] int codes() const { return static_cast<int>(values_.size()); }
  [[nodiscard]] float value(int code) const { return read_as<float>(&values_[code]); }
  [[nodiscard]] float largest() const { return largest_; }

  [[nodiscard]] int code(float x) const {
    if (std::isnan(x)) return nan_code_;
    const float saturated = std::clamp(x, -largest_, largest_);
    const std::uint64_t last = std::uint64_t{read_as<std::uint32_t>(&saturated)} << 8 | 0xFF;
    return static_cast<int>(*(std::upper_bound(steps_.begin(), steps_.end(), last) - 1) & 0xFF);
  }

  /// Every value of a 16-bit `input`. For `float`, those of both, and the floats around each rounding boundary.
  [[nodiscard]] std::vector<float> cases(dtype input = dtype::f32) const {
    std::vector<float> all;
    if (input != dtype::f16) all.insert(all.end(), bf16_values.begin(), bf16_values.end());
    if (input != dtype::bf16) all.insert(all.end(), f16_values.begin(), f16_values.end());
    if (input != dtype::f32) return all;
    for (const std::uint64_t step : steps_) {
      for (int distance = -3; distance < 3; ++distance) {
        const auto bits = static_cast<std::uint32_t>((step >> 8) + distance);
        all.push_back(read_as<float>(&bits));
      }
    }
    return all;
  }

  /// `cast(i)` is the code that the code under test gave `inputs[i]`.
  template <class Cast>
  void check_casts(const std::vector<float>& inputs, Cast cast) const {
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const int actual = cast(i);
      if (actual == code(inputs[i])) continue;
      return check_no_complaint(text("%a became %02X, not %02X", inputs[i], actual, code(inputs[i])));
    }
  }

  template <class Decode>
  void check_values(Decode decode_code) const {
    for (int each = 0; each < codes(); ++each) {
      const double actual = decode_code(each);
      if (is_same_number(actual, value(each))) continue;
      return check_no_complaint(text("%02X is %a, not %a", each, actual, value(each)));
    }
  }

 private:
  std::vector<std::uint32_t> values_;
  std::vector<std::uint64_t> steps_;
  int nan_code_;
  float largest_ = 0;
};

inline const authority& authority_on(format type) {
  using namespace ml_dtypes;
  static const authority all[] = {{e4m3_values, e4m3_steps, 0x7F},
                                  {e5m2_values, e5m2_steps, 0x7F},
                                  {e4m3_fnuz_values, e4m3_fnuz_steps, 0x80},
                                  {e5m2_fnuz_values, e5m2_fnuz_steps, 0x80},
                                  {e2m1_values, e2m1_steps, 0x7}};
  return all[static_cast<int>(type)];
}

template <class T>
const authority& authority_on() {
  static const authority e8m0{ml_dtypes::e8m0_values, ml_dtypes::e8m0_steps, 0xFF};
  return std::is_same_v<T, fo::e8m0> ? e8m0 : authority_on(format_of<T>);
}

}  // namespace fusedops_test
