// Sums of products in float64, with the error that matrix instructions may add, and the rows that each group has.
#pragma once

#include "support/bounded.hpp"

namespace fusedops_test {

/// A matrix whose rows run along the axis that a product sums over.
struct lines {
  numbers values;
  index_t length;

  [[nodiscard]] const double* at(index_t line, index_t first = 0) const {
    return values.data() + line * length + first;
  }
};

enum class adder : std::uint8_t {
  exact,   ///< the values are such that no sum is rounded
  fp32,    ///< it may cut off where fp32 would round
  narrow,  ///< a GPU's for FP8: 13 bits, within each 128 terms
};

/// In eight parts, which the compiler turns into vectors. A GPU's cases spend most of their time here.
template <class Term>
double sum_of(index_t count, Term term) {
  double p0 = 0, p1 = 0, p2 = 0, p3 = 0, p4 = 0, p5 = 0, p6 = 0, p7 = 0;
  index_t i = 0;
  for (; i + 8 <= count; i += 8) {
    p0 += term(i), p1 += term(i + 1), p2 += term(i + 2), p3 += term(i + 3);
    p4 += term(i + 4), p5 += term(i + 5), p6 += term(i + 6), p7 += term(i + 7);
  }
  for (; i < count; ++i) p0 += term(i);
  return p0 + p1 + p2 + p3 + p4 + p5 + p6 + p7;
}

/// No partial sum exceeds the sum of the terms' magnitudes, and each addition loses at most its last place. The
/// constants are for the scales, and for the sums that instructions pass on to one another.
inline bounded dot(const double* a, const double* b, index_t count, adder kind) {
  const double sum = sum_of(count, [=](index_t i) __attribute__((always_inline)) { return a[i] * b[i]; });
  if (kind == adder::exact) return sum;
  const double magnitude =
      sum_of(count, [=](index_t i) __attribute__((always_inline)) { return std::fabs(a[i] * b[i]); });
  const auto terms = static_cast<double>(count);
  const double narrow_loss = kind == adder::narrow ? (std::fmin(terms, 128) + 4) * 0x1p-13 : 0;
  return {sum, (2 * roundoff * (terms + 8) + narrow_loss) * magnitude};
}

/// alpha * product + addend
inline bounded finished(bounded product, double alpha, bounded addend, adder kind) {
  return kind == adder::exact ? bounded(alpha * product.value + addend.value) : product * alpha + addend;
}

struct group_rows {
  std::vector<index_t> starts{0};  ///< and last, the end of all groups
  bool is_out_of_range = false;

  group_rows(const numbers& sizes, index_t tokens) {
    for (const double size : sizes) {
      const auto left = static_cast<double>(tokens - end());
      is_out_of_range = is_out_of_range || size < 0 || size > left;
      starts.push_back(end() + static_cast<index_t>(std::fmin(std::fmax(size, 0), left)));
    }
  }

  [[nodiscard]] index_t count() const { return static_cast<index_t>(starts.size()) - 1; }
  [[nodiscard]] index_t size(index_t group) const { return starts[group + 1] - starts[group]; }
  [[nodiscard]] index_t end() const { return starts.back(); }
};

}  // namespace fusedops_test
