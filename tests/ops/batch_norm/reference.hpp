// Batch norm in float64, by the textbook's two passes.
#pragma once

#include <support/bounded.hpp>

namespace fusedops_test {

/// Values lie in the order [batch, channels, size]. Channels-last has a size of one.
struct channel_shape {
  index_t batch;
  index_t channels;
  index_t size;

  [[nodiscard]] index_t count() const { return batch * size; }
  [[nodiscard]] index_t elements() const { return count() * channels; }
  [[nodiscard]] index_t channel_of(index_t element) const { return element / size % channels; }
};

struct channel_statistics {
  bounded mean;
  bounded squares;
  double count;

  [[nodiscard]] bounded rstd(double eps) const { return 1.0 / square_root(squares / std::fmax(count, 1) + eps); }
  [[nodiscard]] bounded unbiased_variance() const { return squares / std::fmax(count - 1, 1); }
};

/// Apart from the mean's own rounding, the errors are relative to the deviations, however large the mean is.
inline std::vector<channel_statistics> statistics_reference(const channel_shape& shape, const numbers& x) {
  const auto count = static_cast<double>(shape.count());
  numbers means(shape.channels);
  numbers distances(shape.channels);
  numbers squares(shape.channels);
  for (index_t i = 0; i < shape.elements(); ++i) means[shape.channel_of(i)] += x[i];
  for (double& mean : means) mean /= std::fmax(count, 1);
  for (index_t i = 0; i < shape.elements(); ++i) {
    const index_t channel = shape.channel_of(i);
    distances[channel] += std::fabs(x[i] - means[channel]) / count;
    squares[channel] += (x[i] - means[channel]) * (x[i] - means[channel]);
  }
  // A thread takes up to 12 values from its first, so its sums may be 13 times what is left of them, through four
  // roundings. The joins are a sum of positive terms.
  const double relative = (13 * 4 + std::log2(count + 1) + std::sqrt(count) / 16) * roundoff;
  std::vector<channel_statistics> result(shape.channels);
  for (index_t c = 0; c < shape.channels; ++c) {
    result[c] = {computed(means[c], relative * distances[c]), computed(squares[c], relative * squares[c]), count};
  }
  return result;
}

/// What normalizes one channel.
struct channel_terms {
  bounded mean;
  bounded rstd;
  double weight = 1;
  double bias = 0;

  [[nodiscard]] bounded operator()(double x) const { return (x - mean) * (rstd * weight) + bias; }
};

/// `residual` may be empty.
inline expectation forward_reference(const channel_shape& shape, const numbers& x,
                                     const std::vector<channel_terms>& terms, const numbers& residual, bool relu) {
  expectation y(x.size());
  for (index_t i = 0; i < shape.elements(); ++i) {
    y[i] = terms[shape.channel_of(i)](x[i]);
    if (!residual.empty()) y[i] = y[i] + residual[i];
    if (relu && y[i].value < 0) y[i] = {0, std::fmax(y[i].value + y[i].error, 0)};
  }
  return y;
}

struct batch_norm_gradients {
  expectation dx;
  expectation dweight;
  expectation dbias;
};

/// `g` has passed the ReLU already.
inline batch_norm_gradients backward_reference(const channel_shape& shape, const numbers& g, const numbers& x,
                                               const std::vector<channel_terms>& terms, bool training) {
  std::vector<bounded_sum> plain(shape.channels);
  std::vector<bounded_sum> weighted(shape.channels);
  for (index_t i = 0; i < shape.elements(); ++i) {
    const index_t c = shape.channel_of(i);
    plain[c] += g[i];
    weighted[c] += g[i] * (x[i] - terms[c].mean);
  }
  batch_norm_gradients result{expectation(x.size()), totals(weighted), totals(plain)};
  const auto count = static_cast<double>(shape.count());
  expectation offsets(shape.channels);
  expectation slopes(shape.channels);
  for (index_t c = 0; c < shape.channels && count > 0; ++c) {
    result.dweight[c] = result.dweight[c] * terms[c].rstd;
    offsets[c] = result.dbias[c] / count;
    slopes[c] = result.dweight[c] / count * terms[c].rstd;
  }
  for (index_t i = 0; i < shape.elements(); ++i) {
    const index_t c = shape.channel_of(i);
    const bounded centered = training ? g[i] - offsets[c] - (x[i] - terms[c].mean) * slopes[c] : bounded(g[i]);
    result.dx[i] = centered * (terms[c].rstd * terms[c].weight);
  }
  return result;
}

}  // namespace fusedops_test
