// AdamW with clipping. The step, the learning rate and the gradient norm never leave the device.
#pragma once

#include <cstdint>
#include <vector>

#include <fusedops/ops/optim/adamw.hpp>
#include <fusedops/ops/optim/l2_norm.hpp>

#include "options.hpp"
#include "parameters.hpp"

namespace trainer {

/// The learning rate rises in a straight line to its peak, then falls in a straight line to zero.
struct set_learning_rate {
  float peak;
  std::int64_t warmup;
  std::int64_t steps;
  const std::int64_t* step;
  float* lr;

  FUSEDOPS_DEVICE void operator()(index_t /*index*/) const {
    *lr = *step < warmup ? peak * static_cast<float>(*step + 1) / static_cast<float>(warmup)
                         : peak * static_cast<float>(steps - *step) / static_cast<float>(steps - warmup);
  }
};

class optimizer {
 public:
  static constexpr double beta1 = 0.9;
  static constexpr double beta2 = 0.99;
  static constexpr double max_grad_norm = 1;

  optimizer(device& dev, const parameter_set& parameters, const options& chosen)
      : dev_(&dev),
        weight_decay_(chosen.weight_decay),
        step_(dev.zeros<std::int64_t>(1).data),
        grad_norm_(dev.zeros<float>(1).data),
        schedule_{static_cast<float>(chosen.lr), chosen.warmup, chosen.steps, step_, dev.zeros<float>(1).data} {
    const auto new_moment = [&](const parameter& each) { return dev.zeros<float>(flat(each.master).size); };
    values_ = make_list<bf16>(dev, parameters, [](const parameter& each) { return flat(each.value); });
    masters_ = make_list<float>(dev, parameters, [](const parameter& each) { return flat(each.master); });
    grads_ = make_list<float>(dev, parameters, [](const parameter& each) { return flat(each.grad); });
    exp_avg_ = make_list<float>(dev, parameters, new_moment);
    exp_avg_sq_ = make_list<float>(dev, parameters, new_moment);
    dev.reserve_workspace(fo::l2_norm_workspace_bytes(dev.ctx(), grads_, grad_norm_));
  }

  /// On the device: the number of updates so far.
  [[nodiscard]] const std::int64_t* step() const { return step_; }

  void update() const {
    dev_->for_each("set_learning_rate", 1, schedule_);
    check(fo::l2_norm(dev_->ctx(), grads_, grad_norm_));
    check(fo::adamw(dev_->ctx(), grads_, fo::with_master(values_, masters_), exp_avg_, exp_avg_sq_, step_,
                    {.lr = fo::on_device(schedule_.lr),
                     .beta1 = beta1,
                     .beta2 = beta2,
                     .weight_decay = weight_decay_,
                     .grad_norm = grad_norm_,
                     .max_grad_norm = max_grad_norm}));
  }

 private:
  /// A tensor for each parameter, listed so that one launch covers them all.
  template <class T, class TensorOf>
  static fo::tensor_list<T> make_list(device& dev, const parameter_set& parameters, const TensorOf& tensor_of) {
    std::vector<fo::vector_view<T>> tensors;
    for (const parameter& each : parameters.all()) tensors.push_back(tensor_of(each));
    const std::size_t table_bytes = fo::tensor_list_bytes(tensors.size());
    char* table = dev.zeros<char>(static_cast<index_t>(table_bytes)).data;
    fo::tensor_list<T> list;
    check(fo::make_tensor_list(dev.ctx(), tensors.data(), tensors.size(), table, table_bytes, list));
    return list;
  }

  const device* dev_;
  double weight_decay_;
  std::int64_t* step_;
  float* grad_norm_;
  set_learning_rate schedule_;
  fo::tensor_list<bf16> values_;
  fo::tensor_list<float> masters_;
  fo::tensor_list<float> grads_;
  fo::tensor_list<float> exp_avg_;
  fo::tensor_list<float> exp_avg_sq_;
};

}  // namespace trainer
