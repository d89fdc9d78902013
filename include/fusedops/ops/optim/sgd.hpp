// Stochastic gradient descent over lists of tensors, with or without momentum.
#pragma once

#include "detail/sgd_rule.hpp"
#include "detail/step_call.hpp"

FUSEDOPS_BEGIN_NAMESPACE

struct sgd_options {
  hyperparameter lr = 1e-3;
  hyperparameter momentum = 0;
  hyperparameter dampening = 0;
  hyperparameter weight_decay = 0;
  bool nesterov = false;
  bool decoupled_weight_decay = false;  ///< the decay is added after the momentum, and stays out of the buffer
  step_options control = {};
};

/// One step of torch.optim.SGD. `momentum_buffer` is `none` if there is no momentum. The first step overwrites it,
/// whatever it holds. The lists, `step` and the errors are as in `optimizer_step`.
template <class Arch, class Grad, class Params, class Buffer>
FUSEDOPS_HIDDEN status sgd(const basic_context<Arch>& ctx, const tensor_list<Grad>& grads, const Params& params,
                           [[maybe_unused]] const Buffer& momentum_buffer, std::int64_t* step,
                           const sgd_options& options = {}) {
  constexpr bool has_buffer = !std::is_same_v<Buffer, none_t>;
  const detail::sgd_rule<has_buffer> rule{options.lr,           options.momentum, options.dampening,
                                          options.weight_decay, options.nesterov, options.decoupled_weight_decay};
  const char* const names[] = {"momentum_buffer"};
  if constexpr (has_buffer) {
    return detail::take_step(ctx, "sgd", names, rule, step, options.control, grads, params, momentum_buffer);
  } else {
    return detail::take_step(ctx, "sgd", names, rule, step, options.control, grads, params);
  }
}

FUSEDOPS_END_NAMESPACE

#if defined(FUSEDOPS_PRECOMPILED)
#include <fusedops/precompiled/sgd.hpp>
#endif
