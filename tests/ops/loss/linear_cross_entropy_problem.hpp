// The two calls of linear_cross_entropy as problems. A problem's columns are those of x.
#pragma once

#include <fusedops/ops/loss/linear_cross_entropy.hpp>
#include <optional>

#include "linear_cross_entropy_reference.hpp"
#include "support/finite_differences.hpp"
#include "support/problem.hpp"

namespace fusedops_test {

struct linear_loss_types {
  dtype factor, label;
  std::optional<dtype> dx, dweight;
};

/// What a `problem_spec` does not say.
struct linear_loss_setup {
  index_t vocabulary;
  fo::linear_cross_entropy_options options = {};

  static linear_loss_setup drawn_for(const problem_spec& spec) {
    random_source random(spec.seed + 1000003);
    linear_loss_setup drawn{1 + random.below(random.one_in(2) ? 24 : 300)};
    drawn.options.chunk_rows = random.one_in(5) ? 0 : 1 + spec.rows / 5 + random.below(spec.rows);
    drawn.options.accumulate = random.one_in(2);
    fo::cross_entropy_options& loss = drawn.options.loss;
    loss.label_smoothing = random.one_in(3) ? 0.1F : 0;
    loss.z_loss = random.one_in(3) ? 0.01F : 0;
    loss.soft_cap = random.one_in(3) ? 5 : 0;
    loss.grad_scale = 3;
    if (spec.use != usage::mixed) return drawn;
    loss.reduction = static_cast<fo::reduction>(random.below(3));
    if (random.one_in(4)) loss.ignore_index = 0;
    if (random.one_in(3)) loss.num_classes = 1 + random.below(drawn.vocabulary);
    return drawn;
  }
};

class linear_loss_problem : public problem {
 public:
  fo::linear_cross_entropy_options fixed;  ///< without the pointers
  const index_t vocabulary;
  operand &x, &weight, &labels, &grad_scale, &loss, &logsumexp, &dx, &dweight;

  linear_loss_problem(const problem_spec& spec, const linear_loss_setup& setup, const linear_loss_types& types)
      : problem(spec),
        fixed(setup.options),
        vocabulary(setup.vocabulary),
        x(input("x", role::matrix, types.factor)),
        weight(input("weight", role::table, types.factor, {vocabulary, cols})),
        labels(input("labels", role::per_row, types.label)),
        grad_scale(input("grad_scale", role::scalar, dtype::f32, takes_optional())),
        loss(output("loss", fixed.loss.reduction == fo::reduction::none ? role::per_row : role::scalar, dtype::f32)),
        logsumexp(output("logsumexp", role::per_row, dtype::f32, takes_optional())),
        dx(output("dx", role::matrix, types.dx.value_or(dtype::f32), types.dx.has_value())),
        dweight(output("dweight", role::table, types.dweight.value_or(dtype::f32), {vocabulary, cols},
                       types.dweight.has_value())) {}

  void draw_inputs() override {
    draw_factors(64);
    numbers drawn(rows);
    for (index_t row = 0; row < rows; ++row) {
      const index_t label = random.one_in(4) ? classes() - 1 : random.below(classes());
      drawn[row] = static_cast<double>(row > 0 && random.one_in(5) ? fixed.loss.ignore_index : label);
    }
    labels.assign(drawn);
    draw(grad_scale, 0.5, 2);
    if (fixed.accumulate) draw(dweight, -0.1, 0.1);
  }

  /// Multiples of 1 / `steps` up to 1, which fp32 adds exactly. The weight's padding is NaN.
  void draw_factors(index_t steps) {
    const auto on_grid = [&](index_t count) {
      numbers drawn(count);
      for (double& value : drawn) value = static_cast<double>(random.below(2 * steps + 1) - steps);
      for (double& value : drawn) value /= static_cast<double>(steps);
      return drawn;
    };
    x.assign(on_grid(x.size()));
    numbers padded = on_grid(classes() * cols);
    padded.resize(weight.size(), NAN);
    weight.assign(padded);
  }

  /// The logits must be exact in 16 bits, and the call must not accumulate.
  void compare_with_finite_differences() const {
    linear_loss_inputs point = inputs();
    const linear_loss_reference bounds(point, x.type, scale(), stored_gradient::unrounded);
    const auto objective = [&] {
      return scale() * weighted_sum(point.loss_of(point.logits()).losses(), numbers(loss.size(), 1));
    };
    const auto check = [&](const tensor& gradient, numbers& values, expectation slopes) {
      constexpr double step = 1e-5;
      for (std::size_t i = 0; i < values.size(); ++i) {
        const double center = std::exchange(values[i], values[i] + step);
        const double above = objective();
        values[i] = center - step;
        slopes[i] = {(above - objective()) / (2 * step), slopes[i].error + 1e-8};
        values[i] = center;
      }
      gradient.expect(slopes);
    };
    if (dx.exists()) check(dx, point.x, bounds.dx());
    if (dweight.exists()) check(dweight, point.weight, bounds.dweight({}));
  }

 protected:
  [[nodiscard]] fo::linear_cross_entropy_options options() const {
    fo::linear_cross_entropy_options all = fixed;
    all.loss.grad_scale = scalar_of(grad_scale, fixed.loss.grad_scale.value);
    all.loss.logsumexp = logsumexp.as_vector<float>();
    return all;
  }

  void compare_outputs() const override {
    const linear_loss_reference expected(inputs(), x.type, scale(), stored_gradient::rounded);
    const cross_entropy_reference of_logits = expected.loss();
    loss.expect(of_logits.losses());
    expect_if_exists(logsumexp, of_logits.logsumexps());
    if (dx.exists()) dx.expect(expected.dx());
    if (dweight.exists()) dweight.expect(expected.dweight(dweight.values()));
  }

  [[nodiscard]] std::uint32_t expected_faults() const override {
    const auto is_bad = [&](double label) {
      const auto index = static_cast<index_t>(label);
      return index != fixed.loss.ignore_index && (index < 0 || index >= classes());
    };
    return std::any_of(labels.values().begin(), labels.values().end(), is_bad) ? fo::fault::label_out_of_range : 0;
  }

 private:
  [[nodiscard]] index_t classes() const { return fixed.loss.num_classes > 0 ? fixed.loss.num_classes : vocabulary; }
  [[nodiscard]] double scale() const { return value_of(grad_scale, fixed.loss.grad_scale.value); }
  [[nodiscard]] linear_loss_inputs inputs() const {
    return {rows, cols, vocabulary, x.values(), weight.values(), labels.values(), fixed.loss};
  }
};

/// A gradient of `void` is left out. With neither, the call is the one for the loss alone.
template <class T, class Label, class DX, class DWeight>
struct linear_loss_form : linear_loss_problem {
  linear_loss_form(const problem_spec& spec, const linear_loss_setup& setup)
      : linear_loss_problem(spec, setup, {dtype_of<T>, dtype_of<Label>, type_of<DX>(), type_of<DWeight>()}) {}
  explicit linear_loss_form(const problem_spec& spec) : linear_loss_form(spec, linear_loss_setup::drawn_for(spec)) {}

  template <class Context>
  fo::status call(Context& ctx, environment& env) const {
    const auto a = x.as_matrix<const T>();
    const auto w = weight.as_matrix<T>();
    const auto targets = labels.as_vector<Label>();
    const auto losses = loss.as_vector<float>();
    if constexpr (std::is_void_v<DX> && std::is_void_v<DWeight>) {
      env.lend_workspace(ctx, fo::linear_cross_entropy_workspace_bytes(ctx, a, w, targets, losses, options()));
      return fo::linear_cross_entropy(ctx, a, w, targets, losses, options());
    } else {
      const auto da = view_of<DX>(dx);
      const auto dw = view_of<DWeight>(dweight);
      env.lend_workspace(
          ctx, fo::linear_cross_entropy_with_grad_workspace_bytes(ctx, a, w, targets, losses, da, dw, options()));
      return fo::linear_cross_entropy_with_grad(ctx, a, w, targets, losses, da, dw, options());
    }
  }

 private:
  template <class Gradient>
  static std::optional<dtype> type_of() {
    if constexpr (std::is_void_v<Gradient>) {
      return std::nullopt;
    } else {
      return dtype_of<Gradient>;
    }
  }

  template <class Gradient>
  static auto view_of([[maybe_unused]] const operand& gradient) {
    if constexpr (std::is_void_v<Gradient>) {
      return fo::none;
    } else {
      return gradient.as_matrix<Gradient>();
    }
  }
};

}  // namespace fusedops_test
