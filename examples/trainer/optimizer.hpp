// AdamW with clipping. The step, the learning rate and the gradient norm never leave the device.
#pragma once

#include <cmath>
#include <cstdint>
#include <vector>

#include <fusedops/ops/multi_tensor/l2_norm.hpp>
#include <fusedops/ops/optim/adamw.hpp>

#include "checkpoint.hpp"
#include "options.hpp"
#include "parameters.hpp"

namespace trainer {

/// The learning rate rises in a straight line to its peak, then falls along half a cosine.
struct set_learning_rate {
  float peak;
  float last;
  std::int64_t warmup;
  std::int64_t steps;
  const std::int64_t* step;
  float* lr;

  FUSEDOPS_DEVICE void operator()(index_t /*index*/) const {
    if (*step < warmup) {
      *lr = peak * static_cast<float>(*step + 1) / static_cast<float>(warmup + 1);
    } else {
      const float progress = static_cast<float>(*step - warmup) / static_cast<float>(steps - warmup);
      *lr = last + ((peak - last) * (1 + cosf(pi * progress)) / 2);
    }
  }
};

class optimizer {
 public:
  static constexpr double max_grad_norm = 1;

  optimizer(device& dev, const parameter_set& parameters, const options& chosen)
      : dev_(&dev),
        parameters_(&parameters),
        beta1_(chosen.beta1),
        beta2_(chosen.beta2),
        counters_(dev.zeros<std::int64_t>(2)),
        grad_norm_(dev.zeros<float>(1).data),
        schedule_{static_cast<float>(chosen.lr), static_cast<float>(chosen.min_lr), chosen.warmup, chosen.steps, step(),
                  dev.zeros<float>(1).data},
        weight_decays_(dev.zeros<float>(2)),
        groups_(dev.zeros<std::int32_t>(static_cast<index_t>(parameters.all().size()))) {
    std::vector<fo::vector_view<bf16>> values;
    std::vector<std::int32_t> groups;
    for (const parameter& each : parameters.all()) {
      values.push_back(flat(each.value));
      groups.push_back(each.decays ? 1 : 0);
      first_moments_.push_back(dev.zeros<float>(flat(each.master).size));
      second_moments_.push_back(dev.zeros<float>(flat(each.master).size));
    }
    dev.upload(groups, groups_);
    dev.upload({0, static_cast<float>(chosen.weight_decay)}, weight_decays_);
    lists_ = {make_list(dev, values), make_list(dev, parameters.each(&parameter::master)),
              make_list(dev, parameters.each(&parameter::grad)), make_list(dev, first_moments_),
              make_list(dev, second_moments_)};
    dev.reserve_workspace(fo::l2_norm_workspace_bytes(dev.ctx(), lists_.grads, grad_norm_));
  }

  /// On the device: the number of updates so far.
  [[nodiscard]] const std::int64_t* step() const { return counters_.data + 1; }

  /// On the device: 0 and the step, which a `random_key` adds to its seed and its offset.
  [[nodiscard]] const std::uint64_t* key_increments() const { return reinterpret_cast<std::uint64_t*>(counters_.data); }

  void update() const {
    dev_->for_each("set_learning_rate", 1, schedule_);
    check(fo::l2_norm(dev_->ctx(), lists_.grads, grad_norm_));
    check(fo::adamw(dev_->ctx(), lists_.grads, fo::with_master(lists_.values, lists_.masters), lists_.first_moments,
                    lists_.second_moments, counters_.data + 1,
                    {.lr = fo::on_device(schedule_.lr),
                     .beta1 = beta1_,
                     .beta2 = beta2_,
                     .weight_decay = fo::per_group(weight_decays_),
                     .control = {.grad_norm = grad_norm_, .max_grad_norm = max_grad_norm, .groups = groups_}}));
  }

  [[nodiscard]] checkpoint save(const std::string& settings, const loss_curve& curve) const {
    return {settings, curve, parameters_->download(), dev_->download(first_moments_), dev_->download(second_moments_)};
  }

  void restore(const checkpoint& saved) const {
    parameters_->upload(saved.weights);
    dev_->upload(saved.first_moments, first_moments_);
    dev_->upload(saved.second_moments, second_moments_);
    dev_->upload({0, saved.curve.steps()}, counters_);
  }

 private:
  /// All parameters, listed so that one launch covers them.
  struct lists {
    fo::tensor_list<bf16> values;
    fo::tensor_list<float> masters;
    fo::tensor_list<float> grads;
    fo::tensor_list<float> first_moments;
    fo::tensor_list<float> second_moments;
  };

  template <class T>
  static fo::tensor_list<T> make_list(device& dev, const std::vector<fo::vector_view<T>>& tensors) {
    const std::size_t table_bytes = fo::tensor_list_bytes(tensors.size());
    char* table = dev.zeros<char>(static_cast<index_t>(table_bytes)).data;
    fo::tensor_list<T> list;
    check(fo::make_tensor_list(dev.ctx(), tensors.data(), tensors.size(), table, table_bytes, list));
    return list;
  }

  const device* dev_;
  const parameter_set* parameters_;
  double beta1_;
  double beta2_;
  fo::vector_view<std::int64_t> counters_;  ///< 0, and the step
  float* grad_norm_;
  set_learning_rate schedule_;
  fo::vector_view<float> weight_decays_;  ///< of the two parameter groups
  fo::vector_view<std::int32_t> groups_;
  std::vector<fo::vector_view<float>> first_moments_;
  std::vector<fo::vector_view<float>> second_moments_;
  lists lists_;
};

}  // namespace trainer
