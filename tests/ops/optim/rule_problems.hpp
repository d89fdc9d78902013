// Each optimizer's options, its call, and its float64 reference for one tensor.
#pragma once

#include <fusedops/ops/optim/adagrad.hpp>
#include <fusedops/ops/optim/adam.hpp>
#include <fusedops/ops/optim/adamw.hpp>
#include <fusedops/ops/optim/lamb.hpp>
#include <fusedops/ops/optim/lars.hpp>
#include <fusedops/ops/optim/novograd.hpp>
#include <fusedops/ops/optim/sgd.hpp>

#include "lion.hpp"
#include "optimizer_problem.hpp"

namespace fusedops_test {

struct descent_problem : optimizer_problem {
  using optimizer_problem::optimizer_problem;

  const setting& lr = add("lr", 0.001, 0.1);
  const setting& weight_decay = add("weight_decay", 0.01, 0.5, true);
};

struct moments_problem : descent_problem {
  using descent_problem::descent_problem;

  const setting& beta1 = add("beta1", 0.5, 0.95, true);
  const setting& beta2 = add("beta2", 0.99, 0.9999);
  const setting& eps = add("eps", 1e-8, 1e-3);
  const bool corrects = flag(true);

  template <class Options>
  [[nodiscard]] Options moments_options() const {
    Options all{lr.given(), beta1.given(), beta2.given(), eps.given(), weight_decay.given(), corrects};
    all.control = control();
    return all;
  }

  void average(const tensor_step& at, bool decoupled, bool averages = true) const {
    const bounded take = averages ? at.one_minus(beta1) : 1;
    for (index_t i = at.begin; i < at.end; ++i) {
      const bounded g = decoupled ? at.g[i] : decayed(at.g[i], at[weight_decay], at.p[i]);
      at.m[i] = at[beta1] * at.m[i] + take * g;
      at.v[i] = at[beta2] * at.v[i] + at.one_minus(beta2) * g * g;
    }
  }

  void adam_step(const tensor_step& at, bool decoupled) const {
    average(at, decoupled);
    const bounded shrink = decoupled ? 1 - at[lr] * at[weight_decay] : 1;
    const bounded size = at[lr] / at.bias_correction(beta1, corrects);
    const bounded root = square_root(at.bias_correction(beta2, corrects));
    for (index_t i = at.begin; i < at.end; ++i) {
      at.p[i] = at.p[i] * shrink - size * at.m[i] / (square_root(at.v[i]) / root + at[eps]);
    }
  }
};

struct adam_problem : moments_problem {
  using moments_problem::moments_problem;

  template <class Context, class... Lists>
  fo::status take_step(const Context& ctx, environment& /*env*/, const Lists&... lists) const {
    return fo::adam(ctx, lists..., counter(), moments_options<fo::adam_options>());
  }

  void step_tensor(const tensor_step& at) const override { adam_step(at, false); }
};

struct adamw_problem : moments_problem {
  using moments_problem::moments_problem;

  template <class Context, class... Lists>
  fo::status take_step(const Context& ctx, environment& /*env*/, const Lists&... lists) const {
    return fo::adamw(ctx, lists..., counter(), moments_options<fo::adamw_options>());
  }

  void step_tensor(const tensor_step& at) const override { adam_step(at, true); }
};

struct lamb_problem : moments_problem {
  using moments_problem::moments_problem;

  const bool averages = flag(true);
  const bool decoupled = flag(true);
  const bool always_adapts = flag(false);

  [[nodiscard]] fo::lamb_options options() const {
    auto all = moments_options<fo::lamb_options>();
    all.grad_averaging = averages;
    all.decoupled_weight_decay = decoupled;
    all.always_adapt = always_adapts;
    return all;
  }

  template <class Context, class... Lists>
  fo::status take_step(Context& ctx, environment& env, const Lists&... lists) const {
    env.lend_workspace(ctx, fo::lamb_workspace_bytes(ctx, lists..., counter(), options()));
    return fo::lamb(ctx, lists..., counter(), options());
  }

  void step_tensor(const tensor_step& at) const override {
    average(at, decoupled, averages);
    const bounded correction = at.bias_correction(beta1, corrects);
    const bounded root = square_root(at.bias_correction(beta2, corrects));
    const bounded decay = decoupled ? at[weight_decay] : 0;
    expectation u;
    bounded_sum u_squares;
    for (index_t i = at.begin; i < at.end; ++i) {
      u.push_back(
          decayed(stored_first[i] / correction / (square_root(stored_second[i]) / root + at[eps]), decay, at.p[i]));
      u_squares += u.back() * u.back();
    }
    const bounded p_norm = square_root(at.sum_of_squares(at.p));
    const bounded u_norm = square_root(u_squares.total());
    const bool adapts = (always_adapts || at[weight_decay].value != 0) && p_norm.value != 0 && u_norm.value != 0;
    const bounded rate = adapts ? at[lr] * p_norm / u_norm : at[lr];
    for (index_t i = at.begin; i < at.end; ++i) at.p[i] = at.p[i] - rate * u[i - at.begin];
  }
};

struct novograd_problem : moments_problem {
  const bool averages = flag(true);
  const bool decoupled = flag(true);
  const bool infinity_norm = flag(false);
  const bool init_zero = flag(false);

  novograd_problem(const problem_spec& spec, const optimizer_types& types) : moments_problem(spec, types) {
    per_tensor = &input("exp_avg_norm", role::per_row, dtype::f32);
    per_tensor->is_written = true;
  }

  template <class Context, class Grads, class Params, class First>
  fo::status take_step(Context& ctx, environment& env, const Grads& g, const Params& p, const First& m,
                       fo::none_t /*v*/) const {
    auto all = moments_options<fo::novograd_options>();
    all.grad_averaging = averages;
    all.decoupled_weight_decay = decoupled;
    all.infinity_norm = infinity_norm;
    all.init_zero = init_zero;
    const auto norms = per_tensor->as_vector<float>();
    env.lend_workspace(ctx, fo::novograd_workspace_bytes(ctx, g, p, m, norms, counter(), all));
    return fo::novograd(ctx, g, p, m, norms, counter(), all);
  }

  [[nodiscard]] bounded norm_of_gradient(const tensor_step& at) const {
    if (!infinity_norm) return square_root(at.sum_of_squares(at.g));
    bounded largest;
    for (index_t i = at.begin; i < at.end && !std::isnan(largest.value); ++i) {
      if (!(std::fabs(at.g[i].value) <= largest.value)) largest = {std::fabs(at.g[i].value), at.g[i].error};
    }
    return largest;
  }

  void step_tensor(const tensor_step& at) const override {
    const bounded norm = norm_of_gradient(at);
    bounded& n = at.of_tensors[at.tensor];
    if (at.t == 1) n = init_zero ? 0 : norm;
    n = infinity_norm ? at[beta2] * n + at.one_minus(beta2) * norm
                      : square_root(at[beta2] * n * n + at.one_minus(beta2) * norm * norm);
    const bounded divisor = n / square_root(at.bias_correction(beta2, corrects)) + at[eps];
    const bounded take = averages ? at.one_minus(beta1) : 1;
    const bounded size = at[lr] / at.bias_correction(beta1, corrects);
    for (index_t i = at.begin; i < at.end; ++i) {
      if (decoupled) {
        at.m[i] = at[beta1] * at.m[i] + take * at.g[i];
        at.p[i] = at.p[i] * (1 - at[lr] * at[weight_decay]) - size * at.m[i] / divisor;
      } else {
        at.m[i] = at[beta1] * at.m[i] + take * decayed(at.g[i] / divisor, at[weight_decay], at.p[i]);
        at.p[i] = at.p[i] - size * at.m[i];
      }
    }
  }
};

struct plain_sgd_problem : descent_problem {
  using descent_problem::descent_problem;

  template <class Context, class Grads, class Params>
  fo::status take_step(const Context& ctx, environment& /*env*/, const Grads& g, const Params& p, fo::none_t /*m*/,
                       fo::none_t /*v*/) const {
    return fo::sgd(ctx, g, p, fo::none, counter(), {lr.given(), 0, 0, weight_decay.given(), false, false, control()});
  }

  void step_tensor(const tensor_step& at) const override {
    for (index_t i = at.begin; i < at.end; ++i)
      at.p[i] = at.p[i] - at[lr] * decayed(at.g[i], at[weight_decay], at.p[i]);
  }
};

struct sgd_problem : descent_problem {
  using descent_problem::descent_problem;

  const bool nesterov = flag(false);
  const bool decoupled = flag(false);
  const setting& momentum = add("momentum", 0.5, 0.99, !nesterov);
  const setting& dampening = add("dampening", 0, nesterov ? 0 : 0.5, true);

  template <class Context, class Grads, class Params, class Buffer>
  fo::status take_step(const Context& ctx, environment& /*env*/, const Grads& g, const Params& p, const Buffer& m,
                       fo::none_t /*v*/) const {
    return fo::sgd(
        ctx, g, p, m, counter(),
        {lr.given(), momentum.given(), dampening.given(), weight_decay.given(), nesterov, decoupled, control()});
  }

  void step_tensor(const tensor_step& at) const override {
    for (index_t i = at.begin; i < at.end; ++i) {
      bounded g = decoupled ? at.g[i] : decayed(at.g[i], at[weight_decay], at.p[i]);
      if (at[momentum].value != 0) {
        at.m[i] = at.t == 1 ? g : at[momentum] * at.m[i] + (1 - at[dampening]) * g;
        g = nesterov ? g + at[momentum] * at.m[i] : at.m[i];
      } else if (at.t == 1) {
        at.m[i] = 0;
      }
      at.p[i] = at.p[i] - at[lr] * (decoupled ? decayed(g, at[weight_decay], at.p[i]) : g);
    }
  }
};

struct adagrad_problem : descent_problem {
  const setting& lr_decay = add("lr_decay", 0, 0.01, true);
  const setting& eps = add("eps", 1e-10, 1e-3);
  const bool decoupled = flag(false);

  adagrad_problem(const problem_spec& spec, const optimizer_types& types) : descent_problem(spec, types) {
    first_is_signed = false;
  }

  template <class Context, class Grads, class Params, class Sum>
  fo::status take_step(const Context& ctx, environment& /*env*/, const Grads& g, const Params& p, const Sum& sum,
                       fo::none_t /*v*/) const {
    return fo::adagrad(ctx, g, p, sum, counter(),
                       {lr.given(), lr_decay.given(), weight_decay.given(), eps.given(), decoupled, control()});
  }

  void step_tensor(const tensor_step& at) const override {
    const bounded rate = at[lr] / (1 + (at.t - 1) * at[lr_decay]);
    for (index_t i = at.begin; i < at.end; ++i) {
      const bounded g = decoupled ? at.g[i] : decayed(at.g[i], at[weight_decay], at.p[i]);
      at.m[i] = at.m[i] + g * g;
      const bounded kept = decoupled ? at.p[i] * (1 - rate * at[weight_decay]) : at.p[i];
      at.p[i] = kept - rate * g / (square_root(at.m[i]) + at[eps]);
    }
  }
};

struct lars_problem : descent_problem {
  using descent_problem::descent_problem;

  const setting& momentum = add("momentum", 0.5, 0.99, true);
  const setting& trust = add("trust_coefficient", 0.1, 1, true);
  const setting& eps = add("eps", 0, 0.1, true);
  const bool nesterov = flag(false);

  template <class Context, class Grads, class Params, class Buffer>
  fo::status take_step(Context& ctx, environment& env, const Grads& g, const Params& p, const Buffer& m,
                       fo::none_t /*v*/) const {
    const fo::lars_options all{lr.given(), momentum.given(), weight_decay.given(), trust.given(), eps.given(),
                               nesterov,   control()};
    env.lend_workspace(ctx, fo::lars_workspace_bytes(ctx, g, p, m, counter(), all));
    return fo::lars(ctx, g, p, m, counter(), all);
  }

  void step_tensor(const tensor_step& at) const override {
    const bounded p_norm = square_root(at.sum_of_squares(at.p));
    const bounded g_norm = square_root(at.sum_of_squares(at.g));
    const bool adapts = at[trust].value != 0 && p_norm.value != 0 && g_norm.value != 0;
    const bounded rate = adapts ? at[lr] * at[trust] * p_norm / (g_norm + at[weight_decay] * p_norm + at[eps]) : at[lr];
    for (index_t i = at.begin; i < at.end; ++i) {
      const bounded ascent = rate * decayed(at.g[i], at[weight_decay], at.p[i]);
      at.m[i] = at[momentum] * at.m[i] - ascent;
      at.p[i] = at.p[i] + (nesterov ? at[momentum] * at.m[i] - ascent : at.m[i]);
    }
  }
};

struct lion_problem : descent_problem {
  using descent_problem::descent_problem;

  template <class Context, class Grads, class Params, class First>
  fo::status take_step(const Context& ctx, environment& /*env*/, const Grads& g, const Params& p, const First& m,
                       fo::none_t /*v*/) const {
    return fo::optimizer_step(ctx, lion{lr.given(), weight_decay.given()}, g, p, fo::states(m), counter(), control());
  }

  static bounded sign_of(bounded x) {
    if (std::isnan(x.value)) return x;
    return std::fabs(x.value) <= x.error ? bounded(0, 1) : bounded(std::copysign(1, x.value));
  }

  void step_tensor(const tensor_step& at) const override {
    for (index_t i = at.begin; i < at.end; ++i) {
      const bounded sign = sign_of(as_float(0.9) * at.m[i] + as_float(0.1) * at.g[i]);
      at.p[i] = at.p[i] - at[lr] * (sign + at[weight_decay] * at.p[i]);
      at.m[i] = as_float(0.99) * at.m[i] + as_float(0.01) * at.g[i];
    }
  }
};

}  // namespace fusedops_test
