// One step of adamw as a problem.
#pragma once

#include <fusedops/ops/optim/adamw.hpp>

#include "list_problem.hpp"

namespace fusedops_test {

struct adamw_types {
  dtype grad, param, first, second;
  bool has_masters;
};

class adamw_problem : public list_problem {
 public:
  adamw_problem(const problem_spec& spec, const adamw_types& types)
      : list_problem(spec, 5),
        grads(list("grads", types.grad, true, false)),
        params(list("params", types.param, !types.has_masters, true)),
        masters(list("masters", dtype::f32, types.has_masters, types.has_masters)),
        exp_avg(list("exp_avg", types.first, true, true)),
        exp_avg_sq(list("exp_avg_sq", types.second, true, true)),
        step(output("step", role::scalar, dtype::i64)),
        lr(input("lr", role::scalar, dtype::f32, takes_optional())),
        weight_decay(input("weight_decay", role::scalar, dtype::f32, takes_optional())),
        loss_scale(input("loss_scale", role::scalar, dtype::f32, takes_optional())),
        grad_norm(input("grad_norm", role::scalar, dtype::f32, takes_optional())),
        max_grad_norm(input("max_grad_norm", role::scalar, dtype::f32, grad_norm.exists() && takes_optional())) {
    if (use() != usage::mixed) return;
    if (random.one_in(2)) fixed_ = {0.05, random.one_in(2) ? 0 : 0.8, 0.95, 1e-3F, 0};
    if (random.one_in(2)) fixed_.loss_scale = 3;
    if (grad_norm.exists() && random.one_in(2)) fixed_.max_grad_norm = 1;
    fixed_.skip_nonfinite = grad_norm.exists() && random.one_in(2);
  }

  void draw_inputs() override {
    draw(params, -1, 1);
    draw(masters, -1, 1);
    draw(exp_avg, -0.5, 0.5);
    draw(exp_avg_sq, 0, 0.25);
    step.assign({std::floor(std::exp2(random.between(0, 14))) - 1});
    draw_step_inputs();
  }

  /// Makes the results the next step's state.
  void advance() {
    for (operand* each : operands()) {
      if (each->is_written) each->assign(each->read());
    }
    draw_step_inputs();
  }

  void skip_nonfinite() { fixed_.skip_nonfinite = true; }

 protected:
  operand &grads, &params, &masters, &exp_avg, &exp_avg_sq, &step;
  operand &lr, &weight_decay, &loss_scale, &grad_norm, &max_grad_norm;

  [[nodiscard]] fo::adamw_options options() const {
    fo::adamw_options all = fixed_;
    all.lr = scalar_of(lr, fixed_.lr.value);
    all.weight_decay = scalar_of(weight_decay, fixed_.weight_decay.value);
    all.loss_scale = scalar_of(loss_scale, fixed_.loss_scale.value);
    all.max_grad_norm = scalar_of(max_grad_norm, fixed_.max_grad_norm.value);
    all.grad_norm = grad_norm.data<float>();
    return all;
  }

  void compare_outputs() const override {
    expect_tables_in_bounds();
    if (fixed_.skip_nonfinite && !std::isfinite(grad_norm[0])) {
      for (const operand* each : operands()) each->expect_unchanged();
      return;
    }
    const double t = step[0] + 1;
    step.expect({t});
    const bounded factor = gradient_factor();
    const bounded rate = value_of(lr, fixed_.lr.value);
    const bounded shrink = 1 - rate * value_of(weight_decay, fixed_.weight_decay.value);
    const bounded first_correction = bias_correction(fixed_.beta1, t);
    const bounded second_correction = square_root(bias_correction(fixed_.beta2, t));

    const operand& updated = masters.exists() ? masters : params;
    expectation p = exactly(updated.values());
    expectation m = exactly(exp_avg.values());
    expectation v = exactly(exp_avg_sq.values());
    for_each_element([&](index_t i) {
      const bounded g = grads[i] * factor;
      m[i] = as_float(fixed_.beta1) * m[i] + as_float(1 - fixed_.beta1) * g;
      v[i] = as_float(fixed_.beta2) * v[i] + as_float(1 - fixed_.beta2) * g * g;
      p[i] = p[i] * shrink - rate / first_correction * m[i] / (square_root(v[i]) / second_correction + fixed_.eps);
    });
    updated.expect(p);
    exp_avg.expect(m);
    exp_avg_sq.expect(v);
    if (masters.exists()) expect_rounded_masters();
  }

 private:
  static bounded as_float(double constant) { return computed(constant, 0); }

  /// As -expm1(t log(beta)), which does not cancel.
  static bounded bias_correction(double beta, double t) {
    return computed(1 - std::pow(beta, t), 0, approximation + 2 * roundoff);
  }

  void draw_step_inputs() {
    draw(grads, -2, 2);
    draw(lr, 0.001, 0.1);
    draw(weight_decay, 0, 0.5);
    draw(loss_scale, 0.5, 4);
    draw(grad_norm, 0.5, 4);
    draw(max_grad_norm, 0.5, 2);
  }

  [[nodiscard]] bounded gradient_factor() const {
    const bounded unscale = 1 / bounded(value_of(loss_scale, fixed_.loss_scale.value));
    const double limit = value_of(max_grad_norm, fixed_.max_grad_norm.value);
    if (limit <= 0) return unscale;
    bounded clip = limit / (grad_norm[0] * unscale + 1e-6);
    if (clip.value > 1) clip.value = 1;
    return clip * unscale;
  }

  void expect_rounded_masters() const {
    const numbers now = masters.read();
    expectation copies = exactly(params.values());
    for_each_element([&](index_t i) { copies[i] = now[i]; });
    params.expect(copies);
  }

  fo::adamw_options fixed_;
};

template <class Grad, class Param, class First, class Second, bool HasMasters = false>
struct adamw_form : adamw_problem {
  explicit adamw_form(const problem_spec& spec)
      : adamw_problem(spec, {dtype_of<std::remove_const_t<Grad>>, dtype_of<Param>, dtype_of<First>, dtype_of<Second>,
                             HasMasters}) {}

  template <class Context>
  fo::status call(const Context& ctx, environment& /*env*/) const {
    fo::status result;
    const auto g = build<Grad>(ctx, grads, 0, result);
    const auto m = build<First>(ctx, exp_avg, 1, result);
    const auto v = build<Second>(ctx, exp_avg_sq, 2, result);
    const auto update = [&](const auto& p) {
      return result.ok() ? fo::adamw(ctx, g, p, m, v, step.data<std::int64_t>(), options()) : result;
    };
    if constexpr (HasMasters) {
      return update(fo::with_master(build<Param>(ctx, params, 3, result), build<float>(ctx, masters, 4, result)));
    } else {
      return update(build<Param>(ctx, params, 3, result));
    }
  }
};

}  // namespace fusedops_test
