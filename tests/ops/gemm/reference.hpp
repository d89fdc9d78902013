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

/// No partial sum exceeds the sum of the terms' magnitudes, and each addition loses at most its last place. The
/// constants are for the scales, and for the sums that instructions pass on to one another.
inline bounded dot(const double* a, const double* b, index_t count, adder kind) {
  double sum = 0;
  double magnitude = 0;
  index_t i = 0;
  for (; i + 4 <= count; i += 4) {  // a GPU's cases spend most of their time waiting for these two additions
    const double t0 = a[i] * b[i], t1 = a[i + 1] * b[i + 1], t2 = a[i + 2] * b[i + 2], t3 = a[i + 3] * b[i + 3];
    sum += (t0 + t1) + (t2 + t3);
    magnitude += (std::fabs(t0) + std::fabs(t1)) + (std::fabs(t2) + std::fabs(t3));
  }
  for (; i < count; ++i) {
    sum += a[i] * b[i];
    magnitude += std::fabs(a[i] * b[i]);
  }
  if (kind == adder::exact) return sum;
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
