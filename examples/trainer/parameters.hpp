// The model's weights and their gradients.
#pragma once

#include <cmath>
#include <cstdint>
#include <vector>

#include "device.hpp"
#include "options.hpp"
#include "random.hpp"

namespace trainer {

struct parameter {
  fo::matrix_view<bf16> value;    ///< what the model computes with
  fo::matrix_view<float> master;  ///< what the optimizer updates: most updates would vanish in bf16
  fo::matrix_view<float> grad;
  bool decays;
};

struct draw_weight {
  float* master;
  float mean;
  float deviation;
  random_sequence random;
  index_t first;

  FUSEDOPS_DEVICE void operator()(index_t i) const { master[i] = mean + (deviation * random.normal(first + i)); }
};

struct round_weight {
  const float* master;
  bf16* value;

  FUSEDOPS_DEVICE void operator()(index_t i) const { value[i] = bf16(master[i]); }
};

/// Makes parameters, with GPT-2's initial values, and remembers them in order.
class parameter_set {
 public:
  parameter_set(device& dev, const options& chosen)
      : dev_(&dev), layers_(chosen.layers), random_(chosen.seed, random_sequence::use::weights) {}

  parameter add_matrix(index_t rows, index_t cols) { return add(rows, cols, 0, usual_deviation, true); }

  /// For a product that is added to the residual stream. Smaller, so that the sum does not grow with the depth.
  parameter add_residual_matrix(index_t rows, index_t cols) {
    return add(rows, cols, 0, usual_deviation / std::sqrt(2 * static_cast<float>(layers_)), true);
  }

  parameter add_norm_weight(index_t size) { return add(1, size, 1, 0, false); }

  [[nodiscard]] const std::vector<parameter>& all() const { return all_; }
  [[nodiscard]] index_t elements() const { return elements_; }

  /// One of the fp32 members of each parameter.
  [[nodiscard]] std::vector<fo::vector_view<float>> each(fo::matrix_view<float> parameter::* member) const {
    std::vector<fo::vector_view<float>> tensors;
    tensors.reserve(all_.size());
    for (const parameter& one : all_) tensors.push_back(flat(one.*member));
    return tensors;
  }

  /// All master weights, one parameter after another.
  [[nodiscard]] std::vector<float> download() const { return dev_->download(each(&parameter::master)); }

  void upload(const std::vector<float>& masters) const {
    dev_->upload(masters, each(&parameter::master));
    for (const parameter& one : all_) round(one);
  }

 private:
  static constexpr float usual_deviation = 0.02F;

  parameter add(index_t rows, index_t cols, float mean, float deviation, bool decays) {
    const parameter added{dev_->zeros<bf16>(rows, cols), dev_->zeros<float>(rows, cols), dev_->zeros<float>(rows, cols),
                          decays};
    dev_->for_each("draw_weight", rows * cols, draw_weight{added.master.data, mean, deviation, random_, elements_});
    round(added);
    all_.push_back(added);
    elements_ += rows * cols;
    return added;
  }

  void round(const parameter& one) const {
    dev_->for_each("round_weight", flat(one.value).size, round_weight{one.master.data, one.value.data});
  }

  device* dev_;
  index_t layers_;
  random_sequence random_;
  std::vector<parameter> all_;
  index_t elements_ = 0;
};

}  // namespace trainer
