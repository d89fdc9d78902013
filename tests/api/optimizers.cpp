// The optimizers, their storage forms, and a rule of one's own.
#include <fusedops/ops/optim/adagrad.hpp>
#include <fusedops/ops/optim/adam.hpp>
#include <fusedops/ops/optim/adamw.hpp>
#include <fusedops/ops/optim/lamb.hpp>
#include <fusedops/ops/optim/lars.hpp>
#include <fusedops/ops/optim/novograd.hpp>
#include <fusedops/ops/optim/optimizer_step.hpp>
#include <fusedops/ops/optim/remainders.hpp>
#include <fusedops/ops/optim/sgd.hpp>

#include "pins.hpp"

#if defined(FUSEDOPS_HOST)
// Only a kernel can read a hyperparameter, and only the host back end lets a test act as one.
template <>
struct api::equality<fo::hyperparameter> {
  static bool holds(const fo::hyperparameter& a, const fo::hyperparameter& b) {
    return fo::step_info{}[a] == fo::step_info{}[b];
  }
};
#endif

namespace api::optimizers {

using list_in = fo::tensor_list<const float>;
using list_out = fo::tensor_list<float>;

struct training {
  fo::context ctx;
  list_in grads;
  list_out params, exp_avg, exp_avg_sq, momentum_buffer, state_sum;
  floats_out exp_avg_norm, squares;
  std::int64_t* step;

  void by(const fo::adam_options& options) const {
    has_type<fo::status>(fo::adam(ctx, grads, params, exp_avg, exp_avg_sq, step, options));
    has_type<fo::status>(fo::adam(ctx, grads, params, exp_avg, exp_avg_sq, step));
  }
  void by(const fo::adamw_options& options) const {
    has_type<fo::status>(fo::adamw(ctx, grads, params, exp_avg, exp_avg_sq, step, options));
    has_type<fo::status>(fo::adamw(ctx, grads, params, exp_avg, exp_avg_sq, step));
  }
  void by(const fo::sgd_options& options) const {
    has_type<fo::status>(fo::sgd(ctx, grads, params, momentum_buffer, step, options));
    has_type<fo::status>(fo::sgd(ctx, grads, params, momentum_buffer, step));
    has_type<fo::status>(fo::sgd(ctx, grads, params, fo::none, step));
  }
  void by(const fo::adagrad_options& options) const {
    has_type<fo::status>(fo::adagrad(ctx, grads, params, state_sum, step, options));
    has_type<fo::status>(fo::adagrad(ctx, grads, params, state_sum, step));
  }
  void by(const fo::novograd_options& options) const {
    has_type<std::size_t>(fo::novograd_workspace_bytes(ctx, grads, params, exp_avg, exp_avg_norm, step, options));
    has_type<std::size_t>(fo::novograd_workspace_bytes(ctx, grads, params, exp_avg, exp_avg_norm, step));
    has_type<fo::status>(fo::novograd(ctx, grads, params, exp_avg, exp_avg_norm, step, options));
    has_type<fo::status>(fo::novograd(ctx, grads, params, exp_avg, exp_avg_norm, step));
  }
  void by(const fo::lamb_options& options) const {
    has_type<std::size_t>(fo::lamb_workspace_bytes(ctx, grads, params, exp_avg, exp_avg_sq, step, options));
    has_type<std::size_t>(fo::lamb_workspace_bytes(ctx, grads, params, exp_avg, exp_avg_sq, step));
    has_type<fo::status>(fo::lamb(ctx, grads, params, exp_avg, exp_avg_sq, step, options));
    has_type<fo::status>(fo::lamb(ctx, grads, params, exp_avg, exp_avg_sq, step));
    has_type<std::size_t>(
        fo::lamb_moments_workspace_bytes(ctx, grads, params, exp_avg, exp_avg_sq, step, squares, options));
    has_type<std::size_t>(fo::lamb_moments_workspace_bytes(ctx, grads, params, exp_avg, exp_avg_sq, step, squares));
    has_type<fo::status>(fo::lamb_moments(ctx, grads, params, exp_avg, exp_avg_sq, step, squares, options));
    has_type<fo::status>(fo::lamb_moments(ctx, grads, params, exp_avg, exp_avg_sq, step, squares));
    has_type<fo::status>(fo::lamb_apply(ctx, params, exp_avg, exp_avg_sq, step, squares, options));
    has_type<fo::status>(fo::lamb_apply(ctx, params, exp_avg, exp_avg_sq, step, squares));
  }
  void by(const fo::lars_options& options) const {
    has_type<std::size_t>(fo::lars_workspace_bytes(ctx, grads, params, momentum_buffer, step, options));
    has_type<std::size_t>(fo::lars_workspace_bytes(ctx, grads, params, momentum_buffer, step));
    has_type<fo::status>(fo::lars(ctx, grads, params, momentum_buffer, step, options));
    has_type<fo::status>(fo::lars(ctx, grads, params, momentum_buffer, step));
  }
};

inline void storage(const fo::context& ctx, const list_in& grads, const fo::tensor_list<fo::bf16>& params,
                    const list_out& masters, const fo::tensor_list<std::int16_t>& remainders,
                    const fo::tensor_list<fo::bf16>& list, fo::random_key key, const fo::tensor_list<fo::e4m3>& copy,
                    std::int64_t* step) {
  has_type<fo::status>(fo::sgd(ctx, grads, fo::with_master(params, masters), fo::stochastic(list, key), step));
  has_type<fo::status>(
      fo::sgd(ctx, grads, fo::with_copy(fo::with_remainder(params, remainders), copy), fo::none, step));
  has_type<fo::status>(fo::sgd(ctx, grads, fo::with_copy(params, copy), fo::none, step));
  has_type<fo::status>(fo::split_masters(ctx, masters, params, remainders));
  has_type<fo::status>(fo::join_masters(ctx, params, remainders, masters));
}

inline fo::adamw_options in_three_forms(const float* lr, floats_in betas) {
  return {fo::on_device(lr), fo::per_group(betas), 0.95};
}

struct own_rule {
  fo::hyperparameter lr, decay;
  void declare(fo::rule_checks& checks) const {
    checks.reads("lr", lr);
    checks.reads("decay", decay, 0, 1);
    has_type<fo::operands>(checks.call());
  }
  FUSEDOPS_DEVICE auto operator()(const fo::step_info& step) const {
    has_type<std::int64_t>(step.number);
    has_type<int>(step.tensor);
    has_type<int>(step.group);
    return [rate = step[lr]](float g, float& p, auto&... states) { p -= rate * (g + ... + states); };
  }
};

inline void by_own_rule(const fo::context& ctx, const own_rule& rule, const list_in& grads, const list_out& params,
                        const list_out& state, std::int64_t* step, const fo::step_options& options) {
  const auto all_states = fo::states(state, state);
  has_type<fo::status>(fo::optimizer_step(ctx, rule, grads, params, all_states, step, options));
  has_type<fo::status>(fo::optimizer_step(ctx, rule, grads, params, all_states, step));
  has_type<fo::status>(fo::optimizer_step(ctx, rule, grads, params, fo::states(), step));
}

#if defined(FUSEDOPS_HOST)

inline void expect_defaults(fo::step_options& control) {
  begins_with(control, member<const float*>(control.grad_norm, nullptr), member<fo::scalar>(control.max_grad_norm, 0),
              member<fo::scalar>(control.loss_scale, 1), member<bool>(control.skip_nonfinite, false),
              member<const std::int32_t*>(control.skip, nullptr), member<ints_in>(control.groups, fo::none),
              member<bool>(control.advance_step, true), member<bool>(control.maximize, false),
              member<bool>(control.grad_norm_is_squared, false));
}

const test defaults([] {
  fo::adam_options adam;
  begins_with(adam, member<fo::hyperparameter>(adam.lr, 1e-3), member<fo::hyperparameter>(adam.beta1, 0.9),
              member<fo::hyperparameter>(adam.beta2, 0.999), member<fo::hyperparameter>(adam.eps, 1e-8),
              member<fo::hyperparameter>(adam.weight_decay, 0), member<bool>(adam.bias_correction, true),
              member<fo::step_options>(adam.control));

  fo::adamw_options adamw;
  begins_with(adamw, member<fo::hyperparameter>(adamw.lr, 1e-3), member<fo::hyperparameter>(adamw.beta1, 0.9),
              member<fo::hyperparameter>(adamw.beta2, 0.999), member<fo::hyperparameter>(adamw.eps, 1e-8),
              member<fo::hyperparameter>(adamw.weight_decay, 0.01), member<bool>(adamw.bias_correction, true),
              member<fo::step_options>(adamw.control));

  fo::sgd_options sgd;
  begins_with(sgd, member<fo::hyperparameter>(sgd.lr, 1e-3), member<fo::hyperparameter>(sgd.momentum, 0),
              member<fo::hyperparameter>(sgd.dampening, 0), member<fo::hyperparameter>(sgd.weight_decay, 0),
              member<bool>(sgd.nesterov, false), member<bool>(sgd.decoupled_weight_decay, false),
              member<fo::step_options>(sgd.control));

  fo::adagrad_options adagrad;
  begins_with(adagrad, member<fo::hyperparameter>(adagrad.lr, 0.01), member<fo::hyperparameter>(adagrad.lr_decay, 0),
              member<fo::hyperparameter>(adagrad.weight_decay, 0), member<fo::hyperparameter>(adagrad.eps, 1e-10),
              member<bool>(adagrad.decoupled_weight_decay, false), member<fo::step_options>(adagrad.control));

  fo::lamb_options lamb;
  begins_with(lamb, member<fo::hyperparameter>(lamb.lr, 1e-3), member<fo::hyperparameter>(lamb.beta1, 0.9),
              member<fo::hyperparameter>(lamb.beta2, 0.999), member<fo::hyperparameter>(lamb.eps, 1e-6),
              member<fo::hyperparameter>(lamb.weight_decay, 0.01), member<bool>(lamb.bias_correction, true),
              member<bool>(lamb.grad_averaging, true), member<bool>(lamb.decoupled_weight_decay, true),
              member<bool>(lamb.always_adapt, false), member<fo::step_options>(lamb.control));

  fo::novograd_options novograd;
  begins_with(novograd, member<fo::hyperparameter>(novograd.lr, 1e-3), member<fo::hyperparameter>(novograd.beta1, 0.9),
              member<fo::hyperparameter>(novograd.beta2, 0.999), member<fo::hyperparameter>(novograd.eps, 1e-8),
              member<fo::hyperparameter>(novograd.weight_decay, 0), member<bool>(novograd.bias_correction, true),
              member<bool>(novograd.grad_averaging, true), member<bool>(novograd.decoupled_weight_decay, true),
              member<bool>(novograd.infinity_norm, false), member<bool>(novograd.init_zero, false),
              member<fo::step_options>(novograd.control));

  fo::lars_options lars;
  begins_with(lars, member<fo::hyperparameter>(lars.lr, 1e-3), member<fo::hyperparameter>(lars.momentum, 0.9),
              member<fo::hyperparameter>(lars.weight_decay, 0),
              member<fo::hyperparameter>(lars.trust_coefficient, 1e-3), member<fo::hyperparameter>(lars.eps, 0),
              member<bool>(lars.nesterov, false), member<fo::step_options>(lars.control));

  for (fo::step_options control : {fo::step_options{}, adam.control, adamw.control, sgd.control, adagrad.control,
                                   lamb.control, novograd.control, lars.control}) {
    expect_defaults(control);
  }
});

#endif

}  // namespace api::optimizers
