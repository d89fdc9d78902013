// Checks a backward kernel against the forward formula alone, so that a slip shared with its reference cannot hide.
#pragma once

#include "tensor.hpp"

namespace fusedops_test {

/// The sum of `results` weighted by their upstream gradients: the function that a backward pass differentiates.
inline double weighted_sum(const expectation& results, const numbers& upstream) {
  double sum = 0;
  for (std::size_t i = 0; i < results.size(); ++i) sum += results[i].value * upstream[i];
  return sum;
}

/// `objective()` reads `point` and computes in float64. For small float32 problems with values and slopes near 1.
template <class Objective>
void check_gradient(const tensor& gradient, numbers& point, Objective objective) {
  constexpr double step = 1e-5;
  // Central differences are good to about 1e-9 here, so this is all for the kernel's few dozen roundings.
  constexpr double float_error = 64 * roundoff;
  expectation slopes;
  for (double& coordinate : point) {
    const double center = std::exchange(coordinate, coordinate + step);
    const double above = objective();
    coordinate = center - step;
    const double slope = (above - objective()) / (2 * step);
    coordinate = center;
    slopes.emplace_back(slope, float_error * (1 + std::fabs(slope)));
  }
  gradient.expect(slopes);
}

}  // namespace fusedops_test
