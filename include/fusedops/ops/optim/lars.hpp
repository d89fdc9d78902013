// LARS over lists of tensors.
#pragma once

#include "detail/lars_rule.hpp"
#include "detail/step_call.hpp"

FUSEDOPS_BEGIN_NAMESPACE

struct lars_options {
  hyperparameter lr = 1e-3;
  hyperparameter momentum = 0.9;
  hyperparameter weight_decay = 0;
  hyperparameter trust_coefficient = 1e-3;  ///< where it is 0, the learning rate is not adapted
  hyperparameter eps = 0;
  bool nesterov = false;
  step_options control = {};
};

namespace FUSEDOPS_DETAIL {

template <class Grad, class Params>
measuring_plan<2> lars_plan(const tensor_list<Grad>& grads, const Params& params) {
  return {2, for_reading(grads), for_reading(params)};
}

}  // namespace detail

/// One step of LARS: descent with momentum, at a rate that follows each tensor's ratio of its norm to its gradient's.
/// `momentum_buffer` starts as zeros, and has the rate and the minus sign in it. The call needs a workspace. The lists,
/// `step` and the other errors are as in `optimizer_step`.
template <class Arch, class Grad, class Params, class Buffer>
FUSEDOPS_HIDDEN status lars(const basic_context<Arch>& ctx, const tensor_list<Grad>& grads, const Params& params,
                            const Buffer& momentum_buffer, std::int64_t* step, const lars_options& options = {}) {
  if constexpr (detail::require_dtypes<Arch, tensor_list<Grad>, Params, Buffer>() &&
                detail::require_written<Params, Buffer>()) {
    using detail::for_reading;
    const auto plan = detail::lars_plan(grads, params);
    detail::call op(ctx, "lars", 1);
    detail::step_call optimizer(op, "grads", detail::table_of(grads));
    optimizer.uses("grads", for_reading(grads));
    optimizer.uses("params", params);
    optimizer.uses("momentum_buffer", momentum_buffer);
    op.uses_workspace(plan.workspace.bytes());
    auto* squares = op.template scratch<float>(plan.totals);
    const detail::lars_rule rule{
        options.lr,       options.momentum, options.weight_decay, options.trust_coefficient, options.eps,
        options.nesterov, squares};
    optimizer.start(rule, step, options.control);
    optimizer.update_and_measure(detail::keep_values{}, detail::lars_measure{}, plan, detail::store_pairs{squares},
                                 for_reading(grads), for_reading(params));
    optimizer.update(rule, for_reading(grads), params, momentum_buffer);
    return optimizer.finish();
  } else {
    return {};
  }
}

template <class Arch, class Grad, class Params, class Buffer>
FUSEDOPS_HIDDEN std::size_t lars_workspace_bytes(const basic_context<Arch>& /*ctx*/, const tensor_list<Grad>& grads,
                                                 const Params& params, const Buffer& /*momentum_buffer*/,
                                                 std::int64_t* /*step*/, const lars_options& /*options*/ = {}) {
  return detail::lars_plan(grads, params).workspace.bytes();
}

FUSEDOPS_END_NAMESPACE
