// Cross entropy of a linear layer's results, and its two gradients, in float64.
#pragma once

#include <algorithm>

#include "../gemm/reference.hpp"
#include "cross_entropy_reference.hpp"

namespace fusedops_test {

struct linear_loss_inputs {
  index_t rows, width, vocabulary;
  numbers x, weight, labels;
  fo::cross_entropy_options options;

  [[nodiscard]] index_t classes() const { return options.num_classes > 0 ? options.num_classes : vocabulary; }

  [[nodiscard]] numbers logits() const {
    numbers z(rows * vocabulary);
    for (index_t i = 0; i < rows * vocabulary; ++i) {
      const double* row = x.data() + i / vocabulary * width;
      z[i] = dot(row, weight.data() + i % vocabulary * width, width, adder::exact).value;
    }
    return z;
  }

  [[nodiscard]] cross_entropy_reference loss_of(const numbers& z) const { return {z, labels, vocabulary, options}; }
};

/// How a reference allows for the 16 bits in which the logits' gradient is stored.
enum class stored_gradient : std::uint8_t {
  rounded,    ///< it is rounded too, which leaves bounds so tight that a second rounding of a result shows
  unrounded,  ///< half a unit in the last place is added to its error
};

/// The inputs must be such that fp32 adds up each logit exactly.
class linear_loss_reference {
 public:
  linear_loss_reference(const linear_loss_inputs& inputs, dtype type, double grad_scale, stored_gradient stored)
      : in_(inputs), type_(type), grad_scale_(grad_scale), logits_(inputs.logits()) {
    for (double& z : logits_) z = round_to(type, z);
    fo::cross_entropy_options summed = in_.options;
    summed.reduction = fo::reduction::sum;
    dlogits_ = cross_entropy_reference(logits_, in_.labels, in_.vocabulary, summed).gradient({1}, 1, {});
    for (bounded& dz : dlogits_) dz = as_stored(dz, stored);
  }

  [[nodiscard]] cross_entropy_reference loss() const { return in_.loss_of(logits_); }

  [[nodiscard]] expectation dx() const { return product(in_.rows, in_.vocabulary, 1, in_.classes(), in_.weight, {}); }

  /// `before` is empty unless the call accumulates.
  [[nodiscard]] expectation dweight(const numbers& before) const {
    return product(in_.vocabulary, 1, in_.vocabulary, in_.rows, in_.x, before);
  }

 private:
  [[nodiscard]] bounded as_stored(bounded dz, stored_gradient stored) const {
    if (!std::isfinite(dz.value) || dz.error == 0) return dz;
    const int digits = type_ == dtype::f16 ? 11 : 8;
    // What f16 loses to underflow, when its range ends just above the largest gradient that there can be.
    const double underflow = type_ == dtype::f16 ? 0x1p-39 * (2 + 0x1p17 * in_.options.z_loss) : 0;
    if (stored == stored_gradient::unrounded) {
      return {dz.value, dz.error + std::ldexp(std::fabs(dz.value) + dz.error, -digits) + underflow};
    }
    const auto to_digits = [&](double value) {
      int exponent = 0;
      const double fraction = std::frexp(value, &exponent);
      return std::ldexp(round_to(type_, fraction), exponent);
    };
    const double low = to_digits(dz.value - dz.error);
    const double high = to_digits(dz.value + dz.error);
    return {(low + high) / 2, (high - low) / 2 + 2 * underflow};
  }

  [[nodiscard]] bounded factor() const {
    if (in_.options.reduction != fo::reduction::mean) return grad_scale_;
    const auto ignored =
        std::count(in_.labels.begin(), in_.labels.end(), static_cast<double>(in_.options.ignore_index));
    return bounded(grad_scale_) / static_cast<double>(std::max<index_t>(in_.rows - ignored, 1));
  }

  /// Of `lines` lines of dlogits, each `depth` long, and the first `depth` rows of `right`.
  [[nodiscard]] expectation product(index_t lines, index_t line_step, index_t depth_step, index_t depth,
                                    const numbers& right, const numbers& before) const {
    const bounded scale = factor();
    expectation results;
    for (index_t i = 0; i < lines * in_.width; ++i) {
      const double old = before.empty() ? 0 : before[i];
      double sum = 0;
      double magnitude = 0;
      double inherited = 0;
      for (index_t k = 0; k < depth; ++k) {
        const bounded& dz = dlogits_[i / in_.width * line_step + k * depth_step];
        const double other = right[k * in_.width + i % in_.width];
        sum += dz.value * other;
        magnitude += std::fabs(dz.value * other);
        inherited += dz.error * std::fabs(other);
      }
      // As in `dot`, with one more addition for each chunk, which may have only one row.
      const auto terms = static_cast<double>(depth);
      bounded result = bounded(sum, inherited + 2 * roundoff * (terms + 8) * magnitude) * scale + old;
      result.error += roundoff * terms * (magnitude * std::fabs(scale.value) + std::fabs(old));
      results.push_back(result);
    }
    return results;
  }

  linear_loss_inputs in_;
  dtype type_;
  double grad_scale_;
  numbers logits_;
  expectation dlogits_;
};

}  // namespace fusedops_test
