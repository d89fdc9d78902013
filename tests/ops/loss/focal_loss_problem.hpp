// The three calls of the focal loss as problems.
#pragma once

#include <fusedops/ops/loss/focal_loss.hpp>

#include "focal_loss_reference.hpp"
#include "support/finite_differences.hpp"
#include "support/problem.hpp"

namespace fusedops_test {

enum class computes : std::uint8_t { loss, both, gradient };

struct focal_types {
  computes what;
  bool is_reduced;
  dtype logits, targets, loss, dlogits;
};

class focal_problem : public problem {
 public:
  fo::focal_loss_options fixed;

  focal_problem(const problem_spec& spec, const focal_types& types)
      : problem(spec),
        fixed(draw_options(types)),
        has_labels(!is_floating(types.targets)),
        is_reduced(types.is_reduced),
        logits(input("logits", role::matrix, types.logits)),
        targets(has_labels ? input("labels", role::per_row, types.targets)
                           : input("targets", role::matrix, types.targets)),
        normalizer(input("normalizer", role::scalar, dtype::f32, takes_optional())),
        grad_scale(input("grad_scale", role::scalar, dtype::f32, takes_optional())),
        dloss(input("dloss", loss_role(), types.loss, types.what == computes::gradient)),
        loss(is_reduced || types.what == computes::gradient
                 ? output("loss", loss_role(), types.loss, types.what != computes::gradient)
                 : output_or("loss", types.loss, {&logits, &targets})),
        dlogits(types.what == computes::loss ? output("dlogits", role::matrix, types.dlogits, false)
                                             : output_or("dlogits", types.dlogits, {&logits, &targets})) {}

  [[nodiscard]] bool accepts_zero_columns() const override { return !has_labels; }

  void draw_inputs() override {
    if (has_labels) {
      draw_labels();
    } else {
      draw_dense_targets();
    }
    draw_logits();
    draw(normalizer, 0.5, 4);
    draw(grad_scale, 0.5, 2);
    draw(dloss, -2, 2);
  }

  void compare_with_finite_differences() const {
    numbers point = logits.values();
    const numbers upstream = dloss.exists() ? dloss.values() : numbers(loss.size(), 1);
    check_gradient(dlogits, point, [&] { return grad_scale[0] * weighted_sum(reference(point).loss, upstream); });
  }

 protected:
  const bool has_labels;
  const bool is_reduced;
  operand &logits, &targets, &normalizer, &grad_scale, &dloss, &loss, &dlogits;

  [[nodiscard]] fo::focal_loss_options options() const {
    fo::focal_loss_options all = fixed;
    all.normalizer = scalar_of(normalizer, fixed.normalizer.value);
    all.grad_scale = scalar_of(grad_scale, fixed.grad_scale.value);
    return all;
  }

  void compare_outputs() const override {
    const results expected = reference(logits.values());
    expect_if_exists(loss, expected.loss);
    expect_if_exists(dlogits, expected.gradient);
  }

  [[nodiscard]] std::uint32_t expected_faults() const override {
    for (index_t row = 0; has_labels && row < rows; ++row) {
      if (is_bad(row)) return fo::fault::label_out_of_range;
    }
    return 0;
  }

 private:
  struct results {
    expectation loss, gradient;
  };

  [[nodiscard]] role loss_role() const { return is_reduced ? role::scalar : role::matrix; }
  [[nodiscard]] index_t classes() const { return fixed.num_classes > 0 ? fixed.num_classes : cols; }
  [[nodiscard]] index_t label(index_t row) const { return static_cast<index_t>(targets[row]); }
  [[nodiscard]] bool is_ignored(index_t row) const { return has_labels && label(row) == fixed.ignore_index; }
  [[nodiscard]] bool is_bad(index_t row) const {
    return !is_ignored(row) && label(row) != fixed.background_index && (label(row) < 0 || label(row) >= classes());
  }

  [[nodiscard]] double target(index_t row, index_t col) const {
    if (!has_labels) return targets[row * cols + col];
    if (is_bad(row)) return NAN;
    return label(row) == col && col != fixed.background_index ? 1 : 0;
  }

  /// Their logits are zeros, and so are their targets or labels. Equal terms all round the same way.
  [[nodiscard]] bounded loss_of_leading_rows() const {
    constexpr double additions_in_a_row = 128;
    const bounded negative = focal_reference(0, 0, fixed).loss;
    const bounded row = focal_reference(0, has_labels ? 1 : 0, fixed).loss + negative * static_cast<double>(cols - 1);
    const bounded all = row * static_cast<double>(spec().leading_rows);
    return computed(all.value, all.error, additions_in_a_row * roundoff);
  }

  [[nodiscard]] results reference(const numbers& x) const {
    double counted = 0;
    for (index_t row = 0; row < rows; ++row) counted += is_ignored(row) ? 0 : static_cast<double>(classes());
    const bounded divisor = computed(fixed.reduction == fo::reduction::mean ? counted : 1, 0) *
                            value_of(normalizer, fixed.normalizer.value);
    const bounded per_loss = bounded(1) / divisor;
    const bounded per_slope = per_loss * value_of(grad_scale, fixed.grad_scale.value);

    results all{expectation(is_reduced ? 0 : x.size()), expectation(x.size())};
    bounded_sum sum;
    if (spec().leading_rows > 0) sum += loss_of_leading_rows();
    for (index_t row = 0; row < rows; ++row) {
      for (index_t col = 0; !is_ignored(row) && col < classes(); ++col) {
        const index_t i = row * cols + col;
        const focal_element own = focal_reference(x[i], target(row, col), fixed);
        sum += own.loss;
        if (!is_reduced) all.loss[i] = own.loss * per_loss;
        if (dlogits.exists())
          all.gradient[i] = own.slope * per_slope * (dloss.exists() ? dloss[is_reduced ? 0 : i] : 1);
      }
    }
    if (is_reduced) all.loss = {sum.total() * per_loss};
    return all;
  }

  fo::focal_loss_options draw_options(const focal_types& types) {
    fo::focal_loss_options drawn;
    if (types.targets == dtype::u8) {
      drawn.ignore_index = 255;
      drawn.background_index = 253;
    }
    if (random.one_in(2)) {
      constexpr float gammas[] = {0, 0.1F, 1, 1.5F, 2, 5};
      drawn.gamma = gammas[random.below(6)];
      drawn.label_smoothing = random.one_in(2) ? 0.1F : 0;
    }
    if (types.is_reduced) {
      drawn.reduction = use() == usage::separate_rows || random.one_in(2) ? fo::reduction::sum : fo::reduction::mean;
    }
    if (use() != usage::mixed) return drawn;
    constexpr float alphas[] = {0.25F, 0.25F, 0.9F, -1, 0, 1};
    drawn.alpha = alphas[random.below(6)];
    drawn.normalizer = 3;
    drawn.grad_scale = 4;
    if (is_floating(types.targets)) return drawn;
    if (random.one_in(3)) drawn.num_classes = cols - random.below(random.one_in(2) ? cols : std::min<index_t>(cols, 9));
    if (types.targets != dtype::u8 && random.one_in(3)) drawn.background_index = random.one_in(2) ? cols : 0;
    return drawn;
  }

  /// As in detection, where nearly all rows are background, or as in classification.
  void draw_labels() {
    const index_t choices = std::min<index_t>(classes(), targets.type == dtype::u8 ? 253 : cols);
    const index_t rows_per_object = random.one_in(2) ? 1 : 6;
    numbers drawn(rows, static_cast<double>(fixed.background_index));
    for (index_t row = 0; row < rows; ++row) {
      if (!random.one_in(rows_per_object)) continue;
      const index_t chosen = random.one_in(3) ? random.below(2) * (choices - 1) : random.below(choices);
      drawn[row] = static_cast<double>(row > 0 && random.one_in(4) ? fixed.ignore_index : chosen);
    }
    targets.assign(drawn);
  }

  void draw_dense_targets() {
    numbers drawn = random.many_between(targets.size(), -1, 2);
    for (double& each : drawn) each = std::clamp(each, 0.0, 1.0);
    targets.assign(drawn);
  }

  /// What the op must not use is NaN: the padding, and the ignored rows.
  void draw_logits() {
    const bool is_mixed = use() == usage::mixed;
    numbers drawn(logits.size(), NAN);
    for (index_t row = 0; row < rows; ++row) {
      if (is_mixed && is_ignored(row)) continue;
      const double spread = is_mixed && random.one_in(4) ? 110 : 6;
      for (index_t col = 0; col < classes(); ++col) drawn[row * cols + col] = random.between(-spread, spread);
    }
    logits.assign(drawn);
  }
};

/// In place of the type of an element-wise loss.
struct reduced {};

template <computes What, class T, class Target, class Loss, class DLogits = T, class Width = fo::any_width>
struct focal_form : focal_problem {
  static constexpr bool reduces = std::is_same_v<Loss, reduced>;
  using loss_type = std::conditional_t<reduces, float, Loss>;

  explicit focal_form(const problem_spec& spec)
      : focal_problem(spec, {What, reduces, dtype_of<T>, dtype_of<Target>, dtype_of<loss_type>, dtype_of<DLogits>}) {}

  template <class Context>
  fo::status call(Context& ctx, environment& env) const {
    const auto x = logits.as_matrix<T>();
    const auto t = view_of<const Target, std::is_integral_v<Target>>(targets);
    const auto per_loss = view_of<loss_type, reduces>(What == computes::gradient ? dloss : loss);
    [[maybe_unused]] const auto dx = dlogits.as_matrix<DLogits>();
    if constexpr (What == computes::loss) {
      env.lend_workspace(ctx, fo::focal_loss_workspace_bytes(ctx, x, t, per_loss, options()));
      return fo::focal_loss<Width>(ctx, x, t, per_loss, options());
    } else if constexpr (What == computes::both) {
      env.lend_workspace(ctx, fo::focal_loss_with_grad_workspace_bytes(ctx, x, t, per_loss, dx, options()));
      return fo::focal_loss_with_grad<Width>(ctx, x, t, per_loss, dx, options());
    } else {
      env.lend_workspace(ctx, fo::focal_loss_backward_workspace_bytes(ctx, per_loss, x, t, dx, options()));
      return fo::focal_loss_backward<Width>(ctx, per_loss, x, t, dx, options());
    }
  }

 private:
  template <class Element, bool IsVector>
  static auto view_of(const operand& given) {
    if constexpr (IsVector) {
      return given.as_vector<Element>();
    } else {
      return given.as_matrix<Element>();
    }
  }
};

}  // namespace fusedops_test
