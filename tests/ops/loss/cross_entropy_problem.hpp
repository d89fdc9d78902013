// The three calls of cross entropy as problems.
#pragma once

#include <fusedops/ops/loss/cross_entropy.hpp>

#include "cross_entropy_reference.hpp"
#include "support/finite_differences.hpp"
#include "support/problem.hpp"
#include "support/user_arguments.hpp"

namespace fusedops_test {

enum class computes : std::uint8_t { loss, both, gradient };

struct cross_entropy_types {
  computes what;
  dtype logits, label, dlogits;
};

class cross_entropy_problem : public problem {
 public:
  cross_entropy_problem(const problem_spec& spec, const cross_entropy_types& types)
      : problem(spec),
        what(types.what),
        fixed(draw_options(types.label)),
        logits(input("logits", role::matrix, types.logits)),
        labels(input("labels", role::per_row, types.label)),
        grad_scale(input("grad_scale", role::scalar, dtype::f32, takes_optional())),
        dloss(input("dloss", loss_role(), dtype::f32, what == computes::gradient)),
        loss(output("loss", loss_role(), dtype::f32, what != computes::gradient)),
        logsumexp(what == computes::gradient ? input("logsumexp", role::per_row, dtype::f32)
                                             : output("logsumexp", role::per_row, dtype::f32, takes_optional())),
        dlogits(what == computes::loss ? output("dlogits", role::matrix, types.dlogits, false)
                                       : output_or("dlogits", types.dlogits, {&logits})) {}

  [[nodiscard]] bool accepts_zero_columns() const override { return false; }

  void draw_inputs() override {
    draw_labels();
    draw_logits();
    draw(grad_scale, 0.5, 2);
    draw(dloss, -2, 2);
    if (logsumexp.is_read) logsumexp.assign(centers(reference(logits.values()).logsumexps()));
  }

  void compare_with_finite_differences() const {
    numbers point = logits.values();
    const numbers upstream = dloss.exists() ? dloss.values() : numbers(loss.size(), 1);
    check_gradient(dlogits, point, [&] { return grad_scale[0] * weighted_sum(reference(point).losses(), upstream); });
  }

 protected:
  const computes what;
  const fo::cross_entropy_options fixed;
  operand &logits, &labels, &grad_scale, &dloss, &loss, &logsumexp, &dlogits;

  [[nodiscard]] fo::cross_entropy_options options() const {
    fo::cross_entropy_options all = fixed;
    all.grad_scale = scalar_of(grad_scale, fixed.grad_scale.value);
    if (logsumexp.is_written) all.logsumexp = logsumexp.as_vector<float>();
    return all;
  }

  void compare_outputs() const override {
    const cross_entropy_reference expected = reference(logits.values());
    expect_if_exists(loss, expected.losses());
    if (logsumexp.is_written) logsumexp.expect(expected.logsumexps());
    if (!dlogits.exists()) return;
    dlogits.expect(expected.gradient(dloss.exists() ? dloss.values() : numbers{1},
                                     value_of(grad_scale, fixed.grad_scale.value), logsumexp.values()));
  }

  [[nodiscard]] std::uint32_t expected_faults() const override {
    const auto is_bad = [&](double label) {
      return static_cast<index_t>(label) != fixed.ignore_index &&
             (label < 0 || static_cast<index_t>(label) >= classes());
    };
    return std::any_of(labels.values().begin(), labels.values().end(), is_bad) ? fo::fault::label_out_of_range : 0;
  }

 private:
  [[nodiscard]] index_t classes() const { return fixed.num_classes > 0 ? fixed.num_classes : cols; }
  [[nodiscard]] role loss_role() const { return fixed.reduction == fo::reduction::none ? role::per_row : role::scalar; }
  [[nodiscard]] cross_entropy_reference reference(const numbers& values) const {
    return {values, labels.values(), cols, fixed};
  }

  fo::cross_entropy_options draw_options(dtype label) {
    fo::cross_entropy_options drawn;
    if (label == dtype::u8) drawn.ignore_index = 255;
    drawn.label_smoothing = random.one_in(3) ? 0.1F : 0;
    drawn.z_loss = random.one_in(3) ? 0.01F : 0;
    drawn.soft_cap = random.one_in(3) ? 5 : 0;
    if (use() == usage::separate_rows) drawn.reduction = fo::reduction::none;
    if (use() != usage::mixed) return drawn;
    drawn.reduction = static_cast<fo::reduction>(random.below(3));
    drawn.grad_scale = 4;
    if (random.one_in(4)) drawn.ignore_index = 0;
    if (random.one_in(3)) drawn.num_classes = cols - random.below(random.one_in(2) ? cols : std::min<index_t>(cols, 9));
    return drawn;
  }

  void draw_labels() {
    const index_t choices = std::min<index_t>(classes(), labels.type == dtype::u8 ? 254 : cols);
    numbers drawn(rows);
    for (index_t row = 0; row < rows; ++row) {
      const index_t label = random.one_in(4) ? choices - 1 : random.below(choices);
      drawn[row] = static_cast<double>(row > 0 && random.one_in(5) ? fixed.ignore_index : label);
    }
    labels.assign(drawn);
  }

  /// What the op must not use is NaN: the padding, and some of the ignored rows.
  void draw_logits() {
    const bool has_special_values = use() == usage::mixed;
    numbers drawn(logits.size(), NAN);
    for (index_t row = 0; row < rows && cols > 0; ++row) {
      const auto label = static_cast<index_t>(labels[row]);
      if (has_special_values && label == fixed.ignore_index && random.one_in(2)) continue;
      const double center = random.between(-6, 6);
      const double spread = std::exp2(random.between(-1, 4));
      for (index_t j = 0; j < classes(); ++j) drawn[row * cols + j] = center + random.between(-spread, spread);
      const index_t masked = random.below(classes());
      if (has_special_values && fixed.label_smoothing == 0 && masked != label && classes() > 1) {
        drawn[row * cols + masked] = -HUGE_VAL;
      }
    }
    logits.assign(drawn);
  }
};

template <computes What, class T, class Label, class DLogits = T, class Passing = as_views<>>
struct cross_entropy_form : cross_entropy_problem {
  explicit cross_entropy_form(const problem_spec& spec)
      : cross_entropy_problem(spec, {What, dtype_of<T>, dtype_of<Label>, dtype_of<DLogits>}) {}

  template <class Context>
  fo::status call(Context& ctx, environment& env) const {
    using width = typename Passing::width;
    const auto z = Passing::template in<T>(logits);
    const auto targets = labels.as_vector<Label>();
    [[maybe_unused]] const auto dz = Passing::template out<DLogits>(dlogits);
    const auto per_loss = (What == computes::gradient ? dloss : loss).template as_vector<float>();
    if constexpr (What == computes::loss) {
      env.lend_workspace(ctx, fo::cross_entropy_workspace_bytes(ctx, z, targets, per_loss, options()));
      return fo::cross_entropy<width>(ctx, z, targets, per_loss, options());
    } else if constexpr (What == computes::both) {
      env.lend_workspace(ctx, fo::cross_entropy_with_grad_workspace_bytes(ctx, z, targets, per_loss, dz, options()));
      return fo::cross_entropy_with_grad<width>(ctx, z, targets, per_loss, dz, options());
    } else {
      const auto saved = logsumexp.as_vector<float>();
      env.lend_workspace(ctx,
                         fo::cross_entropy_backward_workspace_bytes(ctx, per_loss, z, targets, saved, dz, options()));
      return fo::cross_entropy_backward<width>(ctx, per_loss, z, targets, saved, dz, options());
    }
  }
};

}  // namespace fusedops_test
