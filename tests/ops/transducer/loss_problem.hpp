// The three calls of the transducer loss as problems.
#pragma once

#include <fusedops/ops/transducer/transducer_loss.hpp>

#include "lattices.hpp"
#include "loss_reference.hpp"

namespace fusedops_test {

enum class computes : std::uint8_t { loss, both, gradient };

/// Backward gets the reference's `saved`, so the passes fail independently.
class loss_problem : public transducer_problem {
 public:
  /// Tests may change these, and then draw again.
  fo::transducer_loss_options settings;

  loss_problem(const problem_spec& spec, const lattice_shape& given, computes what, dtype logit_type, dtype label_type,
               dtype gradient_type)
      : transducer_problem(spec, given),
        settings(drawn_settings()),
        what_(what),
        logits_(input("logits", role::matrix, logit_type)),
        labels_(input("labels", role::table, label_type, {shape.batch, shape.max_labels})),
        loss_(what == computes::gradient ? input("dloss", role::free_vector, dtype::f32, loss_shape())
                                         : output("loss", role::free_vector, dtype::f32, loss_shape())),
        saved_(what == computes::gradient
                   ? input("saved", role::free_vector, dtype::f32, {1, 4 * rows})
                   : output("saved", role::free_vector, dtype::f32, {1, 4 * rows}, takes_optional() && rows > 0)),
        grad_scale_(input("grad_scale", role::scalar, dtype::f32, what != computes::loss && takes_optional())),
        dlogits_(what == computes::loss ? output("dlogits", role::matrix, gradient_type, false)
                                        : output_or("dlogits", gradient_type, {&logits_})) {}

  void draw_inputs() override {
    draw_lengths();
    const double offset = settings.fused_log_softmax ? random.between(-20, 20) : -4;
    draw_nodes(logits_, offset - 4, offset + 4);
    numbers labels(labels_.size(), labels_.type == dtype::u8 ? 255 : -7);
    each_node([&](index_t sample, index_t frame, index_t position, index_t /*row*/) {
      if (frame > 0 || position == 0) return;
      const index_t classes = labels_.type == dtype::u8 ? std::min<index_t>(cols, 256) : cols;
      labels[sample * shape.max_labels + position - 1] = static_cast<double>(random.below(classes));
    });
    labels_.assign(labels);
    if (grad_scale_.exists()) draw(grad_scale_, -3, 3);
    if (what_ == computes::gradient) draw(loss_, -2, 2);
    after_changes();
  }

  /// For tests that assign logits or labels of their own.
  void after_changes() {
    if (what_ == computes::gradient) saved_.assign(centers(forward(logits_.values()).saved));
  }

  [[nodiscard]] index_t blank() const { return settings.blank < 0 ? settings.blank + cols : settings.blank; }
  [[nodiscard]] const operand& gradient() const { return dlogits_; }
  [[nodiscard]] bool has_gradient() const { return what_ != computes::loss; }

  /// What the gradient is the gradient of, apart from the clamp.
  [[nodiscard]] double objective(const numbers& logits) const {
    const expectation losses = forward(logits).losses;
    double sum = 0;
    for (index_t sample = 0; sample < shape.batch; ++sample) sum += losses[sample].value * upstream(sample).value;
    return sum;
  }

  [[nodiscard]] expectation expected_gradient() const {
    return gradient_from(what_ == computes::gradient ? exactly(saved_.values()) : forward(logits_.values()).saved);
  }

 protected:
  template <computes What, class T, class Label, class Gradient, class Context>
  fo::status call_as(Context& ctx, environment& env) const {
    fo::transducer_loss_options options = settings;
    options.grad_scale = scalar_of(grad_scale_, settings.grad_scale.value);
    if (What != computes::gradient) options.saved = saved_.as_vector<float>();
    const auto logits = logits_.as_matrix<const T>();
    const auto labels = labels_.as_matrix<Label>();
    const auto loss = loss_.as_vector<float>();
    [[maybe_unused]] const auto dlogits = dlogits_.as_matrix<Gradient>();
    if constexpr (What == computes::loss) {
      env.lend_workspace(ctx, fo::transducer_loss_workspace_bytes(ctx, logits, labels, layout(), loss, options));
      return fo::transducer_loss(ctx, logits, labels, layout(), loss, options);
    } else if constexpr (What == computes::both) {
      env.lend_workspace(
          ctx, fo::transducer_loss_with_grad_workspace_bytes(ctx, logits, labels, layout(), loss, dlogits, options));
      return fo::transducer_loss_with_grad(ctx, logits, labels, layout(), loss, dlogits, options);
    } else {
      const auto saved = saved_.as_vector<float>();
      env.lend_workspace(
          ctx, fo::transducer_loss_backward_workspace_bytes(ctx, loss, logits, labels, layout(), saved, dlogits));
      return fo::transducer_loss_backward(ctx, loss, logits, labels, layout(), saved, dlogits, options);
    }
  }

  void compare_outputs() const override {
    if (what_ == computes::gradient) return dlogits_.expect(expected_gradient());
    const forward_results results = forward(logits_.values());
    bounded_sum sum;
    for (const bounded& each : results.losses) sum += each;
    loss_.expect(settings.reduction == fo::reduction::none
                     ? results.losses
                     : expectation{settings.reduction == fo::reduction::sum ? sum.total() : sum.mean()});
    expect_if_exists(saved_, results.saved);
    if (has_gradient()) dlogits_.expect(gradient_from(results.saved));
  }

  [[nodiscard]] std::uint32_t expected_faults() const override {
    std::uint32_t bits = transducer_problem::expected_faults();
    const std::vector<sample_rows> all = samples();
    each_node([&](index_t sample, index_t /*frame*/, index_t position, index_t /*row*/) {
      if (all[sample].is_bad || position + 1 == all[sample].positions) return;
      if (!is_class(label_at(sample, position))) bits |= fo::fault::label_out_of_range;
    });
    return bits;
  }

 private:
  struct forward_results {
    expectation losses;
    expectation saved;
  };

  fo::transducer_loss_options drawn_settings() {
    fo::transducer_loss_options drawn;
    drawn.reduction = fo::reduction::none;
    if (use() != usage::mixed) return drawn;
    drawn.blank = random.below(2 * cols) - cols;
    drawn.clamp = random.one_in(3) ? 0.05F : -1;
    drawn.reduction = static_cast<fo::reduction>(random.below(3));
    drawn.fused_log_softmax = !random.one_in(3);
    drawn.grad_scale = random.between(-3, 3);
    return drawn;
  }

  [[nodiscard]] fo::extents loss_shape() const {
    return {1, settings.reduction == fo::reduction::none ? shape.batch : 1};
  }

  [[nodiscard]] double label_at(index_t sample, index_t position) const {
    return labels_[sample * shape.max_labels + position];
  }
  [[nodiscard]] bool is_class(double label) const { return label >= 0 && label < static_cast<double>(cols); }

  [[nodiscard]] bounded upstream(index_t sample) const {
    const bounded dloss = what_ == computes::gradient ? loss_[loss_.size() == 1 ? 0 : sample] : 1;
    const bounded scaled = dloss * value_of(grad_scale_, settings.grad_scale.value);
    return settings.reduction == fo::reduction::mean ? scaled / static_cast<double>(shape.batch) : scaled;
  }

  [[nodiscard]] node_reference node_of(const double* logits, const double* label) const {
    node_reference node;
    if (settings.fused_log_softmax) node.take_softmax(logits, cols);
    node.blank = node.log_probability(logits[blank()]);
    node.label = -HUGE_VAL;
    if (label != nullptr) node.label = is_class(*label) ? node.log_probability(logits[std::lround(*label)]) : NAN;
    return node;
  }

  [[nodiscard]] forward_results forward(const numbers& logits) const {
    forward_results results{expectation(shape.batch, NAN), expectation(4 * rows)};
    const std::vector<sample_rows> all = samples();
    for (index_t sample = 0; sample < shape.batch; ++sample) {
      const sample_rows& own = all[sample];
      if (own.is_bad) continue;
      const auto row_of = [&](index_t i) { return own.row(i / own.positions, i % own.positions); };
      std::vector<node_reference> nodes;
      for (index_t i = 0; i < own.frames * own.positions; ++i) {
        const bool has_label = (i + 1) % own.positions != 0;
        const double label = has_label ? label_at(sample, i % own.positions) : 0;
        nodes.push_back(node_of(&logits[row_of(i) * cols], has_label ? &label : nullptr));
      }
      results.losses[sample] = walk_lattice(nodes, own.frames, own.positions);
      for (index_t i = 0; i < own.frames * own.positions; ++i) {
        bounded* saved = &results.saved[4 * row_of(i)];
        saved[0] = nodes[i].top;
        saved[1] = settings.fused_log_softmax ? nodes[i].inverse_sum : 0;
        saved[2] = nodes[i].blank_share;
        saved[3] = nodes[i].label_share;
      }
    }
    return results;
  }

  [[nodiscard]] expectation gradient_from(const expectation& all_saved) const {
    expectation result(rows * cols);
    const std::vector<sample_rows> all = samples();
    each_node([&](index_t sample, index_t /*frame*/, index_t position, index_t row) {
      const bounded* saved = &all_saved[4 * row];
      const auto own_blank = static_cast<double>(blank());
      const double label = position + 1 < all[sample].positions ? label_at(sample, position) : own_blank;
      const bounded scale = all[sample].is_bad || !is_class(label) ? NAN : upstream(sample);
      const bounded per_exp = (saved[2] * scale + saved[3] * scale) * saved[1];
      const bounded limit = bounded(std::fabs(scale.value), scale.error) * settings.clamp;
      for (index_t col = 0; col < cols; ++col) {
        bounded& own = result[row * cols + col];
        own = settings.fused_log_softmax ? per_exp * exponential(logits_[row * cols + col] - saved[0]) : per_exp;
        if (col == blank()) own = own - saved[2] * scale;
        if (static_cast<double>(col) == label) own = own - saved[3] * scale;
        if (settings.clamp > 0 && std::fabs(own.value) > limit.value) {
          own = {std::copysign(limit.value, own.value), own.error + limit.error};
        }
      }
    });
    return result;
  }

  computes what_;
  operand& logits_;
  operand& labels_;
  operand& loss_;
  operand& saved_;
  operand& grad_scale_;
  operand& dlogits_;
};

template <computes What, class T, class Label, class Gradient = T>
struct loss_form : loss_problem {
  loss_form(const problem_spec& spec, const lattice_shape& given)
      : loss_problem(spec, given, What, dtype_of<T>, dtype_of<Label>, dtype_of<Gradient>) {}

  template <class Context>
  fo::status call(Context& ctx, environment& env) const {
    return call_as<What, T, Label, Gradient>(ctx, env);
  }
};

}  // namespace fusedops_test
