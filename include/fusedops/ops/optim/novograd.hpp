// NovoGrad over lists of tensors.
#pragma once

#include "detail/novograd_rule.hpp"
#include "detail/step_call.hpp"

FUSEDOPS_BEGIN_NAMESPACE

struct novograd_options {
  hyperparameter lr = 1e-3;
  hyperparameter beta1 = 0.9;
  hyperparameter beta2 = 0.999;
  hyperparameter eps = 1e-8;
  hyperparameter weight_decay = 0;
  bool bias_correction = true;
  bool grad_averaging = true;  ///< the gradient's weight in exp_avg is 1 - beta1, and not 1
  bool decoupled_weight_decay = true;
  bool infinity_norm = false;  ///< in place of the Euclidean norm
  bool init_zero = false;      ///< the average of the norms starts at 0, and not at the first norm
  step_options control = {};
};

namespace FUSEDOPS_DETAIL {

template <class Grad>
measuring_plan<1> novograd_plan(const tensor_list<Grad>& grads) {
  return {0, for_reading(grads)};
}

}  // namespace detail

/// One step of NovoGrad: as Adam, with one second moment for each tensor.
///
/// exp_avg_norm  [tensors]: the moving average of each gradient's norm. The first step overwrites it.
///
/// The call needs a workspace. The lists, `step` and the other errors are as in `optimizer_step`.
template <class Arch, class Grad, class Params, class First>
FUSEDOPS_HIDDEN status novograd(const basic_context<Arch>& ctx, const tensor_list<Grad>& grads, const Params& params,
                                const First& exp_avg, vector_view<float> exp_avg_norm, std::int64_t* step,
                                const novograd_options& options = {}) {
  if constexpr (detail::require_dtypes<Arch, tensor_list<Grad>, Params, First>() &&
                detail::require_written<Params, First>()) {
    const auto read_grads = detail::for_reading(grads);
    const detail::novograd_rule rule(options, exp_avg_norm.data);
    const auto plan = detail::novograd_plan(grads);
    detail::call op(ctx, "novograd", 1);
    detail::step_call optimizer(op, "grads", detail::table_of(grads));
    optimizer.uses("grads", read_grads);
    optimizer.uses("params", params);
    optimizer.uses("exp_avg", exp_avg);
    optimizer.uses_per_tensor("exp_avg_norm", exp_avg_norm);
    op.uses_workspace(plan.workspace.bytes());
    optimizer.start(rule, step, options.control);
    const detail::average_norms average{optimizer.control(), rule.beta2, exp_avg_norm.data, options.infinity_norm,
                                        options.init_zero};
    const auto measure = [&](auto norm) {
      optimizer.update_and_measure(detail::keep_values{}, norm, plan, average, read_grads);
    };
    if (options.infinity_norm) {
      measure(detail::novograd_measure<detail::keep_largest_magnitude>{});
    } else {
      measure(detail::novograd_measure<detail::add_up>{});
    }
    optimizer.update(rule, read_grads, params, exp_avg);
    return optimizer.finish();
  } else {
    return {};
  }
}

template <class Arch, class Grad, class Params, class First>
FUSEDOPS_HIDDEN std::size_t novograd_workspace_bytes(const basic_context<Arch>& /*ctx*/, const tensor_list<Grad>& grads,
                                                     const Params& /*params*/, const First& /*exp_avg*/,
                                                     vector_view<float> /*exp_avg_norm*/, std::int64_t* /*step*/,
                                                     const novograd_options& /*options*/ = {}) {
  return detail::novograd_plan(grads).workspace.bytes();
}

FUSEDOPS_END_NAMESPACE
