// The model's weights and their gradients.
#pragma once

#include <cmath>
#include <cstdint>
#include <vector>

#include "device.hpp"
#include "random.hpp"

namespace trainer {

struct parameter {
  fo::matrix_view<bf16> value;    ///< what the model computes with
  fo::matrix_view<float> master;  ///< what the optimizer updates: most updates would vanish in bf16
  fo::matrix_view<float> grad;
};

/// Makes parameters, and remembers them in order.
class parameter_set {
 public:
  parameter_set(device& dev, std::int64_t seed) : dev_(&dev), random_(seed, random_sequence::use::weights) {}

  /// Uniform between -bound and bound.
  parameter add_random(index_t rows, index_t cols, float bound) {
    std::vector<float> values(static_cast<std::size_t>(rows * cols));
    index_t n = elements_;
    for (float& value : values) value = bound * ((2 * random_.fraction(n++)) - 1);
    return add(rows, cols, values);
  }

  parameter add_linear(index_t outputs, index_t inputs) {
    return add_random(outputs, inputs, 1 / std::sqrt(static_cast<float>(inputs)));
  }

  parameter add_ones(index_t size) { return add(1, size, std::vector<float>(static_cast<std::size_t>(size), 1)); }

  [[nodiscard]] const std::vector<parameter>& all() const { return all_; }
  [[nodiscard]] index_t elements() const { return elements_; }

  /// All master weights, one parameter after another.
  [[nodiscard]] std::vector<float> download() const {
    std::vector<float> weights;
    for (const parameter& each : all_) {
      const std::vector<float> part = dev_->download(flat(each.master));
      weights.insert(weights.end(), part.begin(), part.end());
    }
    return weights;
  }

 private:
  parameter add(index_t rows, index_t cols, const std::vector<float>& values) {
    const parameter added{dev_->zeros<bf16>(rows, cols), dev_->zeros<float>(rows, cols),
                          dev_->zeros<float>(rows, cols)};
    dev_->upload(values, flat(added.master));
    dev_->upload(std::vector<bf16>(values.begin(), values.end()), flat(added.value));
    all_.push_back(added);
    elements_ += rows * cols;
    return added;
  }

  device* dev_;
  random_sequence random_;
  std::vector<parameter> all_;
  index_t elements_ = 0;
};

}  // namespace trainer
