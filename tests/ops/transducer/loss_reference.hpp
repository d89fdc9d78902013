// The transducer loss of one sample, by the textbook recursions over logarithms in float64.
#pragma once

#include "support/bounded.hpp"

namespace fusedops_test {

// Errors of logarithms are relative errors of probabilities. They do not grow with a logarithm's size, as they would
// if the kernel added logarithms in float32.

inline bounded log_product(bounded a, bounded b) { return {a.value + b.value, a.error + b.error + roundoff}; }

inline bounded log_sum(bounded a, bounded b) {
  if (std::isnan(a.value + b.value)) return NAN;
  if (a.value < b.value) std::swap(a, b);
  if (b.value == -HUGE_VAL) return a;
  const double ratio = std::exp(b.value - a.value);
  return {a.value + std::log1p(ratio), (a.error + ratio * b.error) / (1 + ratio) + approximation + roundoff};
}

struct node_reference {
  double top = 0;
  bounded inverse_sum = 1;
  bounded blank;  ///< log-probabilities
  bounded label;
  bounded blank_share;
  bounded label_share;

  void take_softmax(const double* logits, index_t classes) {
    top = -FLT_MAX;
    for (index_t col = 0; col < classes; ++col) top = std::fmax(top, logits[col]);
    bounded_sum sum;
    // A term is rescaled twice on its way: to its thread's maximum, and to the row's.
    for (index_t col = 0; col < classes; ++col) {
      const bounded term = exponential(bounded(logits[col]) - top);
      sum += computed(term.value, term.error, 2 * (approximation + roundoff));
    }
    inverse_sum = bounded(1) / sum.total();
  }

  [[nodiscard]] bounded log_probability(double logit) const {
    const double value = logit - top + std::log(inverse_sum.value);
    if (!std::isfinite(value)) return value;
    return {value, 2 * roundoff * std::fabs(logit - top) + inverse_sum.error / inverse_sum.value + 2 * approximation};
  }
};

/// Fills in the shares of `nodes`, which are [frames, positions], and returns the loss.
inline bounded walk_lattice(std::vector<node_reference>& nodes, index_t frames, index_t positions) {
  const index_t pitch = positions + 1;
  expectation alpha((frames + 1) * pitch, -HUGE_VAL);
  expectation beta = alpha;
  alpha[0] = 0;
  beta[frames * pitch + positions - 1] = 0;
  for (index_t i = 0; i < frames * positions; ++i) {
    const index_t at = i / positions * pitch + i % positions;
    alpha[at + pitch] = log_sum(alpha[at + pitch], log_product(alpha[at], nodes[i].blank));
    alpha[at + 1] = log_sum(alpha[at + 1], log_product(alpha[at], nodes[i].label));
  }
  for (index_t i = frames * positions - 1; i >= 0; --i) {
    const index_t at = i / positions * pitch + i % positions;
    beta[at] = log_sum(log_product(nodes[i].blank, beta[at + pitch]), log_product(nodes[i].label, beta[at + 1]));
  }
  const bounded total = beta[0];
  for (index_t i = 0; i < frames * positions; ++i) {
    const index_t at = i / positions * pitch + i % positions;
    const auto share = [&](bounded edge, bounded after) {
      const bounded paths = log_product(log_product(alpha[at], edge), after);
      const double value = std::exp(paths.value - total.value);
      // The power of two is flushed before the mantissas, up to 2, multiply it.
      return computed(value, value * (paths.error + total.error) + 2 * FLT_MIN, 3 * approximation);
    };
    nodes[i].blank_share = share(nodes[i].blank, beta[at + pitch]);
    nodes[i].label_share = share(nodes[i].label, beta[at + 1]);
  }
  return computed(-total.value, total.error + approximation, 3 * roundoff);
}

}  // namespace fusedops_test
