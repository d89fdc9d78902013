// AdamW over lists of tensors, with everything that changes between steps on the device.
#pragma once

#include "detail/adam_rule.hpp"
#include "detail/step_call.hpp"

FUSEDOPS_BEGIN_NAMESPACE

struct adamw_options {
  hyperparameter lr = 1e-3;
  hyperparameter beta1 = 0.9;
  hyperparameter beta2 = 0.999;
  hyperparameter eps = 1e-8;
  hyperparameter weight_decay = 1e-2;
  bool bias_correction = true;
  step_options control = {};
};

/// One step of torch.optim.AdamW. The lists, `step` and the errors are as in `optimizer_step`.
template <class Arch, class Grad, class Params, class First, class Second>
FUSEDOPS_HIDDEN status adamw(const basic_context<Arch>& ctx, const tensor_list<Grad>& grads, const Params& params,
                             const First& exp_avg, const Second& exp_avg_sq, std::int64_t* step,
                             const adamw_options& options = {}) {
  const char* const names[] = {"exp_avg", "exp_avg_sq"};
  return detail::take_step(ctx, "adamw", names, detail::adam_rule<true>(options), step, options.control, grads, params,
                           exp_avg, exp_avg_sq);
}

FUSEDOPS_END_NAMESPACE

#if defined(FUSEDOPS_PRECOMPILED)
#include <fusedops/precompiled/adamw.hpp>
#endif
