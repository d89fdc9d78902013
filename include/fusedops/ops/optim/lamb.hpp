// LAMB over lists of tensors: whole, or in two stages for tensors that are sharded over ranks.
#pragma once

#include "detail/lamb_rule.hpp"
#include "detail/step_call.hpp"

FUSEDOPS_BEGIN_NAMESPACE

struct lamb_options {
  hyperparameter lr = 1e-3;
  hyperparameter beta1 = 0.9;
  hyperparameter beta2 = 0.999;
  hyperparameter eps = 1e-6;
  hyperparameter weight_decay = 1e-2;
  bool bias_correction = true;
  bool grad_averaging = true;  ///< the gradient's weight in exp_avg is 1 - beta1, and not 1
  bool decoupled_weight_decay = true;
  bool always_adapt = false;  ///< tensors without weight decay also get a trust ratio
  step_options control = {};
};

namespace FUSEDOPS_DETAIL {

template <class Grad, class Params, class First, class Second>
measuring_plan<2> lamb_plan(bool is_whole, const tensor_list<Grad>& grads, const Params& params, const First& exp_avg,
                            const Second& exp_avg_sq) {
  return {is_whole ? 2 : 0, for_reading(grads), for_reading(params), exp_avg, exp_avg_sq};
}

}  // namespace detail

/// One step of LAMB: Adam's update, scaled for each tensor by the ratio of the parameters' norm to the update's.
/// It needs a workspace. The lists, `step` and the other errors are as in `optimizer_step`.
template <class Arch, class Grad, class Params, class First, class Second>
FUSEDOPS_HIDDEN status lamb(const basic_context<Arch>& ctx, const tensor_list<Grad>& grads, const Params& params,
                            const First& exp_avg, const Second& exp_avg_sq, std::int64_t* step,
                            const lamb_options& options = {}) {
  if constexpr (detail::require_dtypes<Arch, tensor_list<Grad>, Params, First, Second>() &&
                detail::require_written<Params, First, Second>()) {
    using detail::for_reading;
    const detail::lamb_settings settings(options);
    const auto plan = detail::lamb_plan(true, grads, params, exp_avg, exp_avg_sq);
    detail::call op(ctx, "lamb", 1);
    detail::step_call optimizer(op, "grads", detail::table_of(grads));
    optimizer.uses("grads", for_reading(grads));
    optimizer.uses("params", params);
    optimizer.uses("exp_avg", exp_avg);
    optimizer.uses("exp_avg_sq", exp_avg_sq);
    op.uses_workspace(plan.workspace.bytes());
    optimizer.start(settings, step, options.control);
    auto* squares = op.template scratch<float>(plan.totals);
    optimizer.update_and_measure(detail::lamb_moments_rule{settings}, detail::lamb_measure{settings}, plan,
                                 detail::store_pairs{squares}, for_reading(grads), for_reading(params), exp_avg,
                                 exp_avg_sq);
    optimizer.update_without_grads(detail::lamb_apply_rule{settings, squares}, params, for_reading(exp_avg),
                                   for_reading(exp_avg_sq));
    return optimizer.finish();
  } else {
    return {};
  }
}

/// The first stage of `lamb`. It updates the moments, and only reads `params` and `step`. It needs a workspace.
///
/// squares  [2 * tensors]: each tensor's sum of p^2, then its sum of u^2. Both are 0 if it is empty or takes no step.
///          Ranks that hold shards of the same tensors add theirs up.
template <class Arch, class Grad, class Params, class First, class Second>
FUSEDOPS_HIDDEN status lamb_moments(const basic_context<Arch>& ctx, const tensor_list<Grad>& grads,
                                    const Params& params, const First& exp_avg, const Second& exp_avg_sq,
                                    const std::int64_t* step, vector_view<float> squares,
                                    const lamb_options& options = {}) {
  if constexpr (detail::require_dtypes<Arch, tensor_list<Grad>, Params, First, Second>() &&
                detail::require_written<First, Second>()) {
    using detail::for_reading;
    const detail::lamb_settings settings(options);
    const auto plan = detail::lamb_plan(false, grads, params, exp_avg, exp_avg_sq);
    detail::call op(ctx, "lamb_moments", 1);
    detail::step_call optimizer(op, "grads", detail::table_of(grads));
    optimizer.uses("grads", for_reading(grads));
    optimizer.uses("params", for_reading(params));
    optimizer.uses("exp_avg", exp_avg);
    optimizer.uses("exp_avg_sq", exp_avg_sq);
    optimizer.uses_per_tensor("squares", squares, 2);
    op.uses_workspace(plan.workspace.bytes());
    optimizer.start(settings, step, options.control);
    optimizer.update_and_measure(detail::lamb_moments_rule{settings}, detail::lamb_measure{settings}, plan,
                                 detail::store_pairs{squares.data}, for_reading(grads), for_reading(params), exp_avg,
                                 exp_avg_sq);
    return optimizer.finish();
  } else {
    return {};
  }
}

/// The second stage of `lamb`, with the same options as the first. It updates `params` and `step`, and only reads the
/// moments and `squares`, which are now those of the whole tensors.
template <class Arch, class Params, class First, class Second>
FUSEDOPS_HIDDEN status lamb_apply(const basic_context<Arch>& ctx, const Params& params, const First& exp_avg,
                                  const Second& exp_avg_sq, std::int64_t* step, vector_view<const float> squares,
                                  const lamb_options& options = {}) {
  if constexpr (detail::require_dtypes<Arch, Params, First, Second>() && detail::require_written<Params>()) {
    const detail::lamb_settings settings(options);
    const auto first = detail::for_reading(exp_avg);
    const auto second = detail::for_reading(exp_avg_sq);
    detail::call op(ctx, "lamb_apply", 1);
    detail::step_call optimizer(op, "exp_avg", detail::table_of(first));
    optimizer.uses("exp_avg", first);
    optimizer.uses("exp_avg_sq", second);
    optimizer.uses("params", params);
    optimizer.uses_per_tensor("squares", squares, 2);
    optimizer.start(settings, step, options.control);
    optimizer.update_without_grads(detail::lamb_apply_rule{settings, squares.data}, params, first, second);
    return optimizer.finish();
  } else {
    return {};
  }
}

template <class Arch, class Grad, class Params, class First, class Second>
FUSEDOPS_HIDDEN std::size_t lamb_workspace_bytes(const basic_context<Arch>& /*ctx*/, const tensor_list<Grad>& grads,
                                                 const Params& params, const First& exp_avg, const Second& exp_avg_sq,
                                                 std::int64_t* /*step*/, const lamb_options& /*options*/ = {}) {
  return detail::lamb_plan(true, grads, params, exp_avg, exp_avg_sq).workspace.bytes();
}

template <class Arch, class Grad, class Params, class First, class Second>
FUSEDOPS_HIDDEN std::size_t lamb_moments_workspace_bytes(const basic_context<Arch>& /*ctx*/,
                                                         const tensor_list<Grad>& grads, const Params& params,
                                                         const First& exp_avg, const Second& exp_avg_sq,
                                                         const std::int64_t* /*step*/, vector_view<float> /*squares*/,
                                                         const lamb_options& /*options*/ = {}) {
  return detail::lamb_plan(false, grads, params, exp_avg, exp_avg_sq).workspace.bytes();
}

FUSEDOPS_END_NAMESPACE

#if defined(FUSEDOPS_PRECOMPILED)
#include <fusedops/precompiled/lamb.hpp>
#endif
