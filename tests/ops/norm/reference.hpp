// RMSNorm and LayerNorm forward, in float64.
#pragma once

#include "support/bounded.hpp"
#include "support/random.hpp"

namespace fusedops_test {

enum class norm : std::uint8_t { rms, layer };

/// An empty weight or bias is one that is left out.
struct norm_parameters {
  norm kind;
  numbers weight;
  numbers bias;
  bool zero_centered_weight;

  [[nodiscard]] bounded scale(index_t col) const {
    if (weight.empty()) return 1;
    return zero_centered_weight ? bounded(weight[col]) + 1 : weight[col];
  }
  [[nodiscard]] double shift(index_t col) const { return bias.empty() ? 0 : bias[col]; }
};

struct norm_results {
  expectation y, mean, rstd;
};

inline norm_results norm_reference(const numbers& x, fo::extents shape, const norm_parameters& parameters, double eps) {
  norm_results results;
  results.y.reserve(x.size());
  for (index_t row = 0; row < shape.rows; ++row) {
    const double* values = x.data() + row * shape.cols;
    bounded_sum sum;
    for (index_t col = 0; col < shape.cols; ++col) sum += values[col];
    const bounded mean = parameters.kind == norm::layer ? sum.mean() : 0;
    bounded_sum squares;
    for (index_t col = 0; col < shape.cols; ++col) squares += (values[col] - mean) * (values[col] - mean);
    const bounded rstd = 1 / square_root(squares.mean() + eps);
    for (index_t col = 0; col < shape.cols; ++col) {
      results.y.push_back((values[col] - mean) * rstd * parameters.scale(col) + parameters.shift(col));
    }
    results.mean.push_back(mean);
    results.rstd.push_back(rstd);
  }
  return results;
}

/// Rows differ in spread and center, so that statistics of the wrong row give wrong results.
inline numbers draw_norm_rows(random_source& random, fo::extents shape) {
  numbers x;
  x.reserve(shape.rows * shape.cols);
  for (index_t row = 0; row < shape.rows; ++row) {
    const double spread = std::exp2(random.between(-3, 3));
    const double center = random.between(-spread, spread);
    for (index_t col = 0; col < shape.cols; ++col) x.push_back(center + random.between(-spread, spread));
  }
  return x;
}

}  // namespace fusedops_test
