// One step of any optimizer as a problem: the lists, the groups, the gradients' factor and the skip.
#pragma once

#include <deque>
#include <fusedops/ops/optim/parameters.hpp>
#include <fusedops/ops/optim/step_options.hpp>

#include "support/list_problem.hpp"

namespace fusedops_test {

/// As a form's type for the parameters.
template <class T>
struct mastered {};

/// As a form's type for a state.
struct stochastic_bf16 {};

struct list_type {
  dtype type = dtype::f32;
  bool exists = true;
  bool has_masters = false;
  bool is_stochastic = false;
};

template <class T>
inline constexpr list_type list_type_of{dtype_of<std::remove_const_t<T>>};
template <class T>
inline constexpr list_type list_type_of<mastered<T>>{dtype_of<T>, true, true};
template <>
inline constexpr list_type list_type_of<stochastic_bf16>{dtype::bf16, true, false, true};
template <>
inline constexpr list_type list_type_of<fo::none_t>{dtype::f32, false};

struct optimizer_types {
  list_type grad, param, first, second;
};

class optimizer_problem : public list_problem {
 public:
  static constexpr index_t group_count = 3;

  optimizer_problem(const problem_spec& spec, const optimizer_types& types)
      : list_problem(spec, 5),
        grads(list("grads", types.grad.type, true, false)),
        params(list("params", types.param.type, !types.param.has_masters, true)),
        masters(list("masters", dtype::f32, types.param.has_masters, types.param.has_masters)),
        first(list("first", types.first.type, types.first.exists, types.first.exists)),
        second(list("second", types.second.type, types.second.exists, types.second.exists)),
        step(output("step", role::scalar, dtype::i64)),
        groups(input("groups", role::per_row, dtype::i32, takes_optional())),
        skip(input("skip", role::scalar, dtype::i32, takes_optional())),
        loss_scale(input("loss_scale", role::scalar, dtype::f32, takes_optional())),
        grad_norm(input("grad_norm", role::scalar, dtype::f32, takes_optional())),
        max_grad_norm(input("max_grad_norm", role::scalar, dtype::f32, grad_norm.exists() && takes_optional())),
        types_(types) {
    if (flag(false)) fixed_.loss_scale = 3;
    if (flag(false) && grad_norm.exists()) fixed_.max_grad_norm = 1;
    fixed_.skip_nonfinite = flag(false) && grad_norm.exists();
    fixed_.maximize = flag(false);
    fixed_.grad_norm_is_squared = flag(false);
  }

  void draw_inputs() override {
    draw(params, -1, 1);
    draw(masters, -1, 1);
    draw(first, first_is_signed ? -0.5 : 0, 0.5);
    draw(second, 0, 0.25);
    if (per_tensor != nullptr) draw(*per_tensor, 0.5, 4);
    const bool is_first = use() == usage::mixed && random.one_in(4);
    step.assign({is_first ? 0 : std::floor(std::exp2(random.between(1, 14))) - 1});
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
  /// A hyperparameter: a fixed number, one on the device, or one for each group.
  struct setting {
    operand& on_device;
    bool is_per_group;
    double fixed, low, high;
    bool may_be_zero;

    [[nodiscard]] fo::hyperparameter given() const {
      if (!on_device.exists()) return fixed;
      return is_per_group ? fo::per_group(on_device.as_vector<float>()) : fo::on_device(on_device.data<float>());
    }
  };

  /// What a reference works on: the elements [begin, end) of the flat lists.
  struct tensor_step {
    double t;
    index_t tensor, group, begin, end;
    expectation &g, &p, &m, &v, &of_tensors;

    /// A fixed number is rounded to float.
    bounded operator[](const setting& of) const {
      return of.on_device.exists() ? bounded(of.on_device[of.is_per_group ? group : 0]) : as_float(of.fixed);
    }
    [[nodiscard]] bounded one_minus(const setting& beta) const { return as_float(1 - (*this)[beta].value); }

    /// 1 - beta^t, as -expm1(t log(beta)), which does not cancel.
    [[nodiscard]] bounded bias_correction(const setting& beta, bool corrects) const {
      return corrects ? computed(1 - std::pow((*this)[beta].value, t), 0, approximation + 2 * roundoff) : 1;
    }

    [[nodiscard]] bounded sum_of_squares(const expectation& values) const {
      bounded_sum sum;
      for (index_t i = begin; i < end; ++i) sum += values[i] * values[i];
      return sum.total();
    }
  };

  operand &grads, &params, &masters, &first, &second, &step;
  operand &groups, &skip, &loss_scale, &grad_norm, &max_grad_norm;
  operand* per_tensor = nullptr;  ///< a state with a number for each tensor
  bool first_is_signed = true;

  virtual void step_tensor(const tensor_step& at) const = 0;

  static bounded as_float(double constant) { return constant == 0 ? 0 : computed(constant, 0); }

  /// Where the decay is zero, nothing of p gets in.
  static bounded decayed(bounded x, bounded decay, bounded p) { return decay.value == 0 ? x : x + decay * p; }

  bool flag(bool usual) { return use() == usage::mixed ? random.one_in(2) : usual; }

  /// Unless usage is mixed, the first is on the device and all others are per group.
  const setting& add(const char* name, double low, double high, bool may_be_zero = false) {
    const index_t place = use() == usage::mixed ? random.below(3) : settings_.empty() ? 1 : 2;
    const index_t count = place != 2 ? 1 : groups.exists() ? group_count : rows;
    operand& on_device = input(name, role::free_vector, dtype::f32, {1, count}, place != 0);
    const double fixed = may_be_zero && random.one_in(3) ? 0 : random.between(low, high);
    settings_.push_back({on_device, place == 2, fixed, low, high, may_be_zero});
    return settings_.back();
  }

  [[nodiscard]] fo::step_options control() const {
    fo::step_options all = fixed_;
    all.loss_scale = scalar_of(loss_scale, fixed_.loss_scale.value);
    all.max_grad_norm = scalar_of(max_grad_norm, fixed_.max_grad_norm.value);
    all.grad_norm = grad_norm.data<float>();
    all.skip = skip.data<std::int32_t>();
    all.groups = groups.as_vector<std::int32_t>();
    return all;
  }

  [[nodiscard]] std::int64_t* counter() const { return step.data<std::int64_t>(); }

  template <class T, class Context>
  auto typed(const Context& ctx, const operand& flat, int table, fo::status& result) const {
    constexpr list_type type = list_type_of<T>;
    if constexpr (!type.exists) {
      return fo::none;
    } else if constexpr (type.is_stochastic) {
      return fo::stochastic(build<bf16>(ctx, flat, table, result), {7});
    } else if constexpr (type.has_masters) {
      const auto rounded = build<std::conditional_t<type.type == dtype::f16, f16, bf16>>(ctx, flat, table, result);
      return fo::with_master(rounded, build<float>(ctx, masters, 4, result));
    } else {
      return build<T>(ctx, flat, table, result);
    }
  }

  void compare_outputs() const override {
    expect_tables_in_bounds();
    if (is_skipped()) {
      for (const operand* each : operands()) each->expect_unchanged();
      return;
    }
    step.expect({step[0] + 1});
    const operand& updated = masters.exists() ? masters : params;
    const bounded factor = gradient_factor();
    expectation g = exactly(grads.values());
    for (bounded& each : g) each = each * factor;
    expectation p = exactly(updated.values());
    expectation m = exactly(first.values());
    expectation v = exactly(second.values());
    expectation of_tensors = per_tensor != nullptr ? exactly(per_tensor->values()) : expectation{};
    const numbers masters_now = masters.exists() ? masters.read() : numbers{};
    expectation copies = exactly(params.values());
    stored_first = first.exists() ? first.read() : numbers{};
    stored_second = second.exists() ? second.read() : numbers{};

    for (index_t tensor = 0; tensor < rows; ++tensor) {
      if (!has_valid_group(tensor)) continue;
      const index_t begin = spans[tensor].first;
      const index_t end = begin + spans[tensor].size;
      step_tensor({step[0] + 1, tensor, group_of(tensor), begin, end, g, p, m, v, of_tensors});
      for (index_t i = begin; i < end; ++i) {
        if (masters.exists()) copies[i] = masters_now[i];
        if (types_.first.is_stochastic) m[i] = either_bf16_neighbour(m[i]);
        if (types_.second.is_stochastic) v[i] = either_bf16_neighbour(v[i]);
      }
    }
    updated.expect(p);
    expect_if_exists(first, m);
    expect_if_exists(second, v);
    if (masters.exists()) params.expect(copies);
    if (per_tensor != nullptr) per_tensor->expect(of_tensors);
  }

  [[nodiscard]] std::uint32_t expected_faults() const override {
    for (index_t tensor = 0; tensor < rows && !is_skipped(); ++tensor) {
      if (spans[tensor].size > 0 && !has_valid_group(tensor)) return fo::fault::index_out_of_range;
    }
    return 0;
  }

  /// The states after the call, for a rule that goes on from them as rounded. They are checked like all else.
  mutable numbers stored_first, stored_second;

 private:
  /// Half a last place more on each side reaches both neighbours.
  static bounded either_bf16_neighbour(bounded exact) {
    if (!std::isfinite(exact.value)) return exact;
    return {exact.value, exact.error + std::ldexp(1, std::ilogb(std::fabs(exact.value) + exact.error) - 8)};
  }

  [[nodiscard]] index_t group_of(index_t tensor) const {
    return groups.exists() ? static_cast<index_t>(groups[tensor]) : tensor;
  }

  [[nodiscard]] bool has_valid_group(index_t tensor) const {
    return !groups.exists() || (group_of(tensor) >= 0 && group_of(tensor) < group_count);
  }

  [[nodiscard]] bool is_skipped() const {
    return (fixed_.skip_nonfinite && !std::isfinite(grad_norm[0])) || (skip.exists() && skip[0] != 0);
  }

  void draw_step_inputs() {
    draw(grads, -2, 2);
    draw(loss_scale, 0.5, 4);
    draw(grad_norm, 0.5, 4);
    draw(max_grad_norm, 0.5, 2);
    skip.assign({0});
    numbers of_tensors(groups.size());
    for (double& group : of_tensors) group = static_cast<double>(random.below(group_count));
    groups.assign(of_tensors);
    for (const setting& each : settings_) {
      numbers values = random.many_between(each.on_device.size(), each.low, each.high);
      for (double& value : values) value = each.may_be_zero && random.one_in(3) ? 0 : value;
      each.on_device.assign(values);
    }
  }

  [[nodiscard]] bounded gradient_factor() const {
    const bounded unscale = (fixed_.maximize ? -1 : 1) / bounded(value_of(loss_scale, fixed_.loss_scale.value));
    const double limit = value_of(max_grad_norm, fixed_.max_grad_norm.value);
    if (limit <= 0) return unscale;
    const bounded norm = fixed_.grad_norm_is_squared ? square_root(grad_norm[0]) : bounded(grad_norm[0]);
    bounded clip = limit / (norm * bounded(std::fabs(unscale.value), unscale.error) + 1e-6);
    if (clip.value > 1) clip.value = 1;
    return clip * unscale;
  }

  optimizer_types types_;
  fo::step_options fixed_;
  std::deque<setting> settings_;
};

/// `Problem` has a member template `take_step(ctx, env, grads, params, first, second)`.
template <class Problem, class Grad, class Param, class First = fo::none_t, class Second = fo::none_t>
struct optimizer_form : Problem {
  explicit optimizer_form(const problem_spec& spec)
      : Problem(spec, {list_type_of<Grad>, list_type_of<Param>, list_type_of<First>, list_type_of<Second>}) {}

  template <class Context, class Use>
  fo::status with_lists(const Context& ctx, const Use& use) const {
    fo::status result;
    const auto g = this->template typed<Grad>(ctx, this->grads, 0, result);
    const auto p = this->template typed<Param>(ctx, this->params, 1, result);
    const auto m = this->template typed<First>(ctx, this->first, 2, result);
    const auto v = this->template typed<Second>(ctx, this->second, 3, result);
    return result.ok() ? use(g, p, m, v) : result;
  }

  template <class Context>
  fo::status call(Context& ctx, environment& env) const {
    return with_lists(ctx, [&](const auto&... lists) { return this->take_step(ctx, env, lists...); });
  }
};

}  // namespace fusedops_test
