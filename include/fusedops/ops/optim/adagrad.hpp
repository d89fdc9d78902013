// Adagrad over lists of tensors.
#pragma once

#include "detail/adagrad_rule.hpp"
#include "detail/step_call.hpp"

FUSEDOPS_BEGIN_NAMESPACE

struct adagrad_options {
  hyperparameter lr = 1e-2;
  hyperparameter lr_decay = 0;
  hyperparameter weight_decay = 0;
  hyperparameter eps = 1e-10;
  bool decoupled_weight_decay = false;
  step_options control = {};
};

/// One step of torch.optim.Adagrad. `state_sum` adds up the squared gradients. The lists, `step` and the errors are as
/// in `optimizer_step`.
template <class Arch, class Grad, class Params, class Sum>
FUSEDOPS_HIDDEN status adagrad(const basic_context<Arch>& ctx, const tensor_list<Grad>& grads, const Params& params,
                               const Sum& state_sum, std::int64_t* step, const adagrad_options& options = {}) {
  const detail::adagrad_rule rule{options.lr, options.lr_decay, options.weight_decay, options.eps,
                                  options.decoupled_weight_decay};
  const char* const names[] = {"state_sum"};
  return detail::take_step(ctx, "adagrad", names, rule, step, options.control, grads, params, state_sum);
}

FUSEDOPS_END_NAMESPACE
