// AdamW over lists of tensors, with everything that changes between steps on the device.
#pragma once

#include "../support.hpp"
#include "detail/adamw_formula.hpp"
#include "parameters.hpp"

FUSEDOPS_BEGIN_NAMESPACE

/// A `scalar` is a number, or `on_device(pointer)`.
struct adamw_options {
  scalar lr = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  float eps = 1e-8F;
  scalar weight_decay = 1e-2;
  const float* grad_norm = nullptr;  ///< on the device: `l2_norm` of all gradients as stored
  scalar max_grad_norm = 0;          ///< if positive, clips the unscaled gradients to this norm; needs grad_norm
  scalar loss_scale = 1;             ///< the gradients are divided by it
  bool skip_nonfinite = false;       ///< change nothing at all when grad_norm is infinite or NaN
};

/// One step of torch.optim.AdamW. The gradients are only read.
///
/// grads, exp_avg, exp_avg_sq  lists with the same sizes, each of any floating dtype
/// params                      such a list, or `with_master(params, masters)`
/// step                        on the device: the number of steps so far, 0 at first. The call adds 1 unless it skips.
///
/// Fails, and writes nothing, on lists that differ or were not built, one list in two roles, null or foreign pointers,
/// or options out of range. Tensors of different lists must not overlap.
template <class Arch, class Grad, class Params, class First, class Second>
FUSEDOPS_HIDDEN status adamw(const basic_context<Arch>& ctx, const tensor_list<Grad>& grads, const Params& params,
                             const tensor_list<First>& exp_avg, const tensor_list<Second>& exp_avg_sq,
                             std::int64_t* step, const adamw_options& options = {}) {
  const auto lists = detail::as_parameters(params);
  using lists_type = std::remove_const_t<decltype(lists)>;
  if constexpr (detail::require_support<op::adamw, Arch, Grad, typename lists_type::exact_type,
                                        typename lists_type::copy_type, First, Second>()) {
    const detail::list_table& model = grads.table();
    const detail::step_control control{step, options.grad_norm, options.max_grad_norm, options.loss_scale,
                                       options.skip_nonfinite};
    detail::call op(ctx, "adamw", 1);
    detail::declare_list<false>(op, "grads", grads, "grads", model);
    detail::declare_list<true>(op, lists_type::has_copy ? "masters" : "params", lists.exact, "grads", model);
    if constexpr (lists_type::has_copy) detail::declare_list<true>(op, "params", lists.copy, "grads", model);
    detail::declare_list<true>(op, "exp_avg", exp_avg, "grads", model);
    detail::declare_list<true>(op, "exp_avg_sq", exp_avg_sq, "grads", model);
    control.declare(op);
    op.reads_scalar("lr", options.lr);
    op.reads_scalar("weight_decay", options.weight_decay);
    op.in_range("lr", options.lr.value, 0, FLT_MAX);
    op.in_range("weight_decay", options.weight_decay.value, 0, FLT_MAX);
    op.in_range("eps", options.eps, 0, FLT_MAX);
    op.require(options.beta1 >= 0 && options.beta1 < 1, "beta1 is %g, it must be in [0, 1)", options.beta1);
    op.require(options.beta2 >= 0 && options.beta2 < 1, "beta2 is %g, it must be in [0, 1)", options.beta2);

    detail::launch_list(op, model,
                        detail::adamw_update<Grad, lists_type, First, Second>{
                            grads, lists, exp_avg, exp_avg_sq, control, options.lr, options.weight_decay,
                            detail::decay_rate(options.beta1), detail::decay_rate(options.beta2), options.eps});
    op.launch({1, 1}, detail::advance_step_kernel{control});
    return op.result();
  } else {
    return {};
  }
}

FUSEDOPS_END_NAMESPACE
