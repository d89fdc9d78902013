// What the optimizers are made of. Each is its lists, with a `step` and the `workspace_bytes` of that.
#pragma once

#include <cstdint>
#include <fusedops/ops/optim/optimizer_step.hpp>

#include "call.hpp"

namespace glue {

/// The caller keeps these bytes between steps, and makes a list anew only when one of its tensors has moved.
template <class Param, class Grad>
struct optimizer_lists {
  fo::tensor_list<const Grad> grads;
  fo::tensor_list<Param> written[3];  ///< the parameters, and then the states
};

struct number {
  double fixed;
  const float* on_device;  ///< or null

  [[nodiscard]] fo::hyperparameter get() const {
    return on_device != nullptr ? fo::hyperparameter{fo::on_device(on_device)} : fo::hyperparameter{fixed};
  }
};

/// As optim/_lists.py packs it. Each optimizer gives `option` and `numbers` their meaning.
struct step_arguments {
  std::int64_t* counter;
  const float* loss_scale;   ///< or null
  const std::int32_t* skip;  ///< or null
  void* workspace;
  std::size_t workspace_bytes;
  bool maximize;
  bool option;
  number numbers[5];

  [[nodiscard]] fo::step_options control() const {
    fo::step_options options;
    if (loss_scale != nullptr) options.loss_scale = fo::on_device(loss_scale);
    options.skip = skip;
    options.maximize = maximize;
    return options;
  }

  template <class Options>
  [[nodiscard]] Options adam_options() const {
    Options options{numbers[0].get(), numbers[1].get(), numbers[2].get(), numbers[3].get(), numbers[4].get()};
    options.control = control();
    return options;
  }
};

}  // namespace glue
