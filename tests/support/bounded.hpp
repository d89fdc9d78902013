// Float64 arithmetic that carries along how far the same formula may drift in float32.
//
// References are written in it, so every tolerance follows from the formula and the inputs, and none is chosen.
#pragma once

#include <cfloat>
#include <cmath>

#include "dtype.hpp"

namespace fusedops_test {

/// The relative error of one float32 rounding.
inline constexpr double roundoff = 0x1p-24;

/// What the hardware's exp2, reciprocal and roots are allowed: 2 ulp.
inline constexpr double approximation = 4 * roundoff;

struct bounded {
  double value = 0;
  double error = 0;

  bounded() = default;
  bounded(double exact) : value(exact) {}
  bounded(double center, double radius) : value(center), error(radius) {}

  /// Whether `actual` is what one rounding to `type` makes of some number within the bound.
  [[nodiscard]] bool admits(double actual, dtype type) const {
    if (!std::isfinite(value)) return std::isnan(value) ? std::isnan(actual) : actual == value;
    return actual >= round_to(type, value - error) && actual <= round_to(type, value + error);
  }
};

using expectation = std::vector<bounded>;

inline expectation exactly(const numbers& values) { return {values.begin(), values.end()}; }

inline numbers centers(const expectation& results) {
  numbers values(results.size());
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = results[i].value;
  return values;
}

/// The result of one operation. It may be flushed to zero if it is subnormal.
inline bounded computed(double value, double inherited, double relative = roundoff) {
  if (!std::isfinite(value)) return value;
  return {value, inherited + relative * (std::fabs(value) + inherited) + FLT_MIN};
}

inline bounded operator+(bounded a, bounded b) { return computed(a.value + b.value, a.error + b.error); }
inline bounded operator-(bounded a, bounded b) { return computed(a.value - b.value, a.error + b.error); }

inline bounded operator*(bounded a, bounded b) {
  return computed(a.value * b.value, std::fabs(a.value) * b.error + (std::fabs(b.value) + b.error) * a.error);
}

inline bounded operator/(bounded a, bounded b) {
  const double quotient = a.value / b.value;
  const double inherited = (a.error + std::fabs(quotient) * b.error) / (std::fabs(b.value) - b.error);
  return computed(quotient, inherited, approximation + roundoff);
}

inline bounded square_root(bounded a) {
  const double root = std::sqrt(a.value);
  const double lowest = a.value > a.error ? std::sqrt(a.value - a.error) : -std::sqrt(a.error);
  return computed(root, root - lowest, approximation);
}

/// As exp2(x * log2(e)), where the constant and the product are both rounded.
inline bounded exponential(bounded a) {
  if (!std::isfinite(a.value)) return std::exp(a.value);
  const double power = std::exp(a.value);
  const double drift = a.error + 2 * roundoff * std::fabs(a.value);
  return computed(power, power * drift * (1 + drift), approximation);
}

/// Under fast math the error near 1 is absolute, not relative.
inline bounded logarithm(bounded a) {
  return computed(std::log(a.value), a.error / (a.value - a.error) + 2 * approximation, 2 * approximation);
}

/// Away from zero it is 1 - 2 / (1 + exp(2x)), whose error is absolute.
inline bounded hyperbolic_tangent(bounded a) {
  const double value = std::tanh(a.value);
  return computed(value, a.error * (1 - value * value) + 2 * approximation * std::fmin(1, 4 * std::fabs(value)));
}

/// A sum in an unknown order: a tree, whose leaves are threads that each add a share of the terms in sequence.
/// A level of the tree costs a rounding, and the roundings of a sequence add up as a random walk.
class bounded_sum {
 public:
  void operator+=(bounded term) {
    value_ += term.value;
    magnitude_ += std::fabs(term.value);
    error_ += term.error;
    ++count_;
  }

  [[nodiscard]] bounded total() const {
    if (count_ <= 1) return {value_, error_};
    const double roundings = 4 + std::ilogb(count_) + std::sqrt(count_) / 16;
    return computed(value_, error_ + roundings * roundoff * magnitude_, 0);
  }

  [[nodiscard]] bounded mean() const { return total() / count_; }

 private:
  double value_ = 0;
  double magnitude_ = 0;
  double error_ = 0;
  double count_ = 0;
};

inline expectation totals(const std::vector<bounded_sum>& sums) {
  expectation result;
  result.reserve(sums.size());
  for (const bounded_sum& sum : sums) result.push_back(sum.total());
  return result;
}

/// `start` is what the sums are added to, or empty.
inline expectation column_sums(const expectation& matrix, index_t cols, const numbers& start) {
  std::vector<bounded_sum> sums(cols);
  for (std::size_t col = 0; col < start.size(); ++col) sums[col] += start[col];
  for (std::size_t i = 0; i < matrix.size(); ++i) sums[i % cols] += matrix[i];
  return totals(sums);
}

}  // namespace fusedops_test
