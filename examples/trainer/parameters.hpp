// The model's weights and their gradients.
#pragma once

#include <cmath>
#include <cstdint>
#include <functional>
#include <vector>

#include "device.hpp"
#include "options.hpp"

namespace trainer {

/// The optimizer keeps the weights in fp32, where small updates count, and rounds them into `value`.
struct parameter {
  fo::matrix_view<bf16> value;
  fo::matrix_view<float> grad;
  index_t first;  ///< its first element, counted through all parameters
  float mean;     ///< of the initial values, which are normal
  float deviation;
  bool decays;
  int bucket;  ///< ranks exchange the parameters of a bucket together, and their gradients
};

/// Through these, ranks exchange one bucket while the model computes with another.
struct bucket_hooks {
  std::function<void(std::size_t)> await_weights;
  std::function<void(std::size_t)> send_gradients;
};

/// Makes parameters, with GPT-2's initial values, and remembers them in order.
class parameter_set {
 public:
  parameter_set(device& dev, const options& chosen) : dev_(&dev), layers_(chosen.layers) {}

  void start_next_bucket() { ++bucket_; }

  parameter add_matrix(index_t rows, index_t cols) { return add(rows, cols, 0, usual_deviation, true); }

  /// For a product that is added to the residual stream. Smaller, so that the sum does not grow with the depth.
  parameter add_residual_matrix(index_t rows, index_t cols) {
    return add(rows, cols, 0, usual_deviation / std::sqrt(2 * static_cast<float>(layers_)), true);
  }

  parameter add_norm_weight(index_t size) { return add(1, size, 1, 0, false); }

  [[nodiscard]] const std::vector<parameter>& all() const { return all_; }
  [[nodiscard]] index_t elements() const { return elements_; }

  [[nodiscard]] std::vector<fo::vector_view<float>> grads() const {
    std::vector<fo::vector_view<float>> tensors;
    tensors.reserve(all_.size());
    for (const parameter& one : all_) tensors.push_back(flat(one.grad));
    return tensors;
  }

 private:
  static constexpr float usual_deviation = 0.02F;

  parameter add(index_t rows, index_t cols, float mean, float deviation, bool decays) {
    all_.push_back(
        {dev_->zeros<bf16>(rows, cols), dev_->zeros<float>(rows, cols), elements_, mean, deviation, decays, bucket_});
    elements_ += rows * cols;
    return all_.back();
  }

  device* dev_;
  index_t layers_;
  std::vector<parameter> all_;
  index_t elements_ = 0;
  int bucket_ = 0;
};

}  // namespace trainer
