// Both passes of the router as problems. The columns are the experts, and the seed decides the options.
#pragma once

#include <fusedops/ops/moe/router.hpp>

#include "router_reference.hpp"
#include "support/finite_differences.hpp"
#include "support/problem.hpp"

namespace fusedops_test {

class routing_problem : public problem {
 protected:
  router_reference reference;
  const bool has_bias;
  const float aux_loss_coeff;
  operand &logits, &bias;

  routing_problem(const problem_spec& spec, dtype logits_type, bool reads_bias)
      : problem(spec),
        reference(drawn_options()),
        has_bias(!reference.is_softmax() && takes_optional()),
        aux_loss_coeff(use() != usage::separate_rows && takes_optional() ? 0.75F : 0),
        logits(input("logits", role::matrix, logits_type)),
        bias(input("expert_bias", role::per_column, dtype::f32, has_bias && reads_bias)) {}

  [[nodiscard]] bool has_aux() const { return aux_loss_coeff != 0; }
  [[nodiscard]] fo::extents per_choice() const { return {rows, reference.k}; }

  [[nodiscard]] fo::moe_router_options options(const operand& counts) const {
    return {reference.score,
            static_cast<float>(reference.scaling_factor),
            bias.as_vector<float>(),
            static_cast<int>(reference.groups),
            static_cast<int>(reference.chosen_groups),
            aux_loss_coeff,
            {},
            counts.as_vector<float>()};
  }

  /// A token is drawn again until rounding cannot change its experts. Exact ties stay.
  void draw_logits() {
    if (has_bias) reference.bias = rounded(dtype::f32, random.many_between(cols, -0.25, 0.25));
    if (bias.exists()) bias.assign(reference.bias);
    numbers all;
    for (index_t token = 0; token < rows;) {
      const numbers own = rounded(logits.type, random.many_between(cols, -4, 4));
      if (reference.choose(own).empty()) continue;
      all.insert(all.end(), own.begin(), own.end());
      ++token;
    }
    logits.assign(all);
  }

  static numbers row_of(const numbers& all, index_t row, index_t width) {
    return {all.begin() + row * width, all.begin() + (row + 1) * width};
  }

  [[nodiscard]] numbers expected_experts() const {
    numbers all;
    for (index_t token = 0; token < rows; ++token) {
      for (const index_t expert : reference.choose(row_of(logits.values(), token, cols))) {
        all.push_back(static_cast<double>(expert));
      }
    }
    return all;
  }

  [[nodiscard]] numbers expected_counts() const {
    numbers counts(cols);
    for (index_t token = 0; token < rows; ++token) {
      for (const index_t expert : reference.largest_logits(row_of(logits.values(), token, cols))) ++counts[expert];
    }
    return counts;
  }

  [[nodiscard]] index_list choices_of(const numbers& experts, index_t token) const {
    const numbers own = row_of(experts, token, reference.k);
    return {own.begin(), own.end()};
  }

  [[nodiscard]] expectation weights_for(const numbers& all_logits, const numbers& experts) const {
    expectation all;
    for (index_t token = 0; token < rows; ++token) {
      const expectation own = reference.weights(row_of(all_logits, token, cols), choices_of(experts, token));
      all.insert(all.end(), own.begin(), own.end());
    }
    return all;
  }

  [[nodiscard]] bounded aux_factor() const {
    const auto squared = static_cast<double>(reference.k * std::max<index_t>(rows * rows, 1));
    return computed(double{aux_loss_coeff} * static_cast<double>(cols) / squared, 0);
  }

  [[nodiscard]] bounded aux_loss_for(const numbers& all_logits, const numbers& counts) const {
    std::vector<bounded_sum> sums(cols);
    for (index_t token = 0; token < rows; ++token) {
      const expectation own = reference.probabilities(row_of(all_logits, token, cols));
      for (index_t e = 0; e < cols; ++e) sums[e] += own[e];
    }
    bounded_sum loss;
    for (index_t e = 0; e < cols; ++e) loss += sums[e].total() * counts[e];
    return loss.total() * aux_factor();
  }

 private:
  static numbers rounded(dtype type, numbers values) {
    for (double& value : values) value = round_to(type, value);
    return values;
  }

  router_reference drawn_options() {
    router_reference drawn;
    drawn.score = static_cast<fo::moe_score>(spec().seed % 4);
    drawn.scaling_factor = takes_optional() ? 2.5 : 1;
    if (random.one_in(2)) {
      drawn.groups = 1 + random.below(random.one_in(3) ? cols : std::min<index_t>(cols, 16));
      while (cols % drawn.groups != 0) --drawn.groups;
    }
    const index_t most = random.one_in(6) ? 70 : 8;  // more than a wave has lanes
    drawn.chosen_groups = 1 + random.below(std::min(drawn.groups, most));
    const index_t candidates = std::min(cols / drawn.groups * drawn.chosen_groups, most);
    drawn.k = drawn.chosen_groups + random.below(candidates - drawn.chosen_groups + 1);
    return drawn;
  }
};

class route_problem : public routing_problem {
 public:
  route_problem(const problem_spec& spec, dtype logits_type, dtype index)
      : routing_problem(spec, logits_type, true),
        experts(output("experts", role::matrix, index, per_choice())),
        weights(output("weights", role::matrix, dtype::f32, per_choice())),
        counts(output("aux_counts", role::per_column, dtype::f32, has_aux())),
        aux_loss(output("aux_loss", role::scalar, dtype::f32, has_aux() && takes_optional())) {}

  void draw_inputs() override { draw_logits(); }

 protected:
  operand &experts, &weights, &counts, &aux_loss;

  void compare_outputs() const override {
    const numbers chosen = expected_experts();
    experts.expect(exactly(chosen));
    weights.expect(weights_for(logits.values(), chosen));
    expect_if_exists(counts, exactly(expected_counts()));
    expect_if_exists(aux_loss, {aux_loss_for(logits.values(), expected_counts())});
  }
};

class route_backward_problem : public routing_problem {
 public:
  route_backward_problem(const problem_spec& spec, dtype logits_type, dtype index, dtype gradient)
      : routing_problem(spec, logits_type, false),
        experts(input("experts", role::matrix, index, per_choice())),
        dweights(input("dweights", role::matrix, dtype::f32, per_choice())),
        counts(input("aux_counts", role::per_column, dtype::f32, has_aux())),
        aux_loss_grad(input("aux_loss_grad", role::scalar, dtype::f32, has_aux() && takes_optional())),
        dlogits(output_or("dlogits", gradient, {&logits})) {}

  void draw_inputs() override {
    draw_logits();
    experts.assign(expected_experts());
    draw(dweights, -1, 1);
    if (has_aux()) counts.assign(expected_counts());
    if (aux_loss_grad.exists()) draw(aux_loss_grad, 1, 4);
  }

  void compare_with_finite_differences() const {
    numbers point = logits.values();
    check_gradient(dlogits, point, [&] {
      return weighted_sum(weights_for(point, experts.values()), dweights.values()) +
             (has_aux() ? value_of(aux_loss_grad, fixed_grad) * aux_loss_for(point, counts.values()).value : 0);
    });
  }

 protected:
  static constexpr float fixed_grad = 3;
  operand &experts, &dweights, &counts, &aux_loss_grad, &dlogits;

  [[nodiscard]] std::uint32_t expected_faults() const override {
    const auto is_bad = [&](double expert) { return expert != -1 && !is_expert(expert); };
    return std::any_of(experts.values().begin(), experts.values().end(), is_bad) ? fo::fault::index_out_of_range : 0;
  }

  void compare_outputs() const override {
    expectation dprobabilities;
    for (const double count : counts.values()) {
      dprobabilities.push_back(aux_factor() * value_of(aux_loss_grad, fixed_grad) * count);
    }
    expectation all;
    for (index_t token = 0; token < rows; ++token) {
      index_list chosen;
      numbers upstream;
      for (index_t i = token * reference.k; i < (token + 1) * reference.k; ++i) {
        if (!is_expert(experts[i])) continue;
        chosen.push_back(static_cast<index_t>(experts[i]));
        upstream.push_back(dweights[i]);
      }
      const expectation own =
          reference.gradient(row_of(logits.values(), token, cols), chosen, upstream, dprobabilities);
      all.insert(all.end(), own.begin(), own.end());
    }
    dlogits.expect(all);
  }

 private:
  [[nodiscard]] bool is_expert(double index) const { return index >= 0 && index < static_cast<double>(cols); }
};

template <class T, class Index>
struct route : route_problem {
  explicit route(const problem_spec& spec) : route_problem(spec, dtype_of<T>, dtype_of<Index>) {}

  template <class Context>
  fo::status call(Context& ctx, environment& env) const {
    fo::moe_router_options chosen = options(counts);
    chosen.aux_loss = aux_loss.as_vector<float>();
    const auto scores = logits.as_matrix<T>();
    const auto indices = experts.as_matrix<Index>();
    env.lend_workspace(ctx, fo::moe_router_workspace_bytes(ctx, scores, indices, weights.as_matrix<float>(), chosen));
    return fo::moe_router(ctx, scores, indices, weights.as_matrix<float>(), chosen);
  }
};

template <class T, class Index, class Gradient>
struct route_backward : route_backward_problem {
  explicit route_backward(const problem_spec& spec)
      : route_backward_problem(spec, dtype_of<T>, dtype_of<Index>, dtype_of<Gradient>) {}

  template <class Context>
  fo::status call(const Context& ctx, environment& /*env*/) const {
    fo::moe_router_options chosen = options(counts);
    chosen.aux_loss_grad = scalar_of(aux_loss_grad, fixed_grad);
    return fo::moe_router_backward(ctx, dweights.as_matrix<float>(), logits.as_matrix<T>(), experts.as_matrix<Index>(),
                                   dlogits.as_matrix<Gradient>(), chosen);
  }
};

}  // namespace fusedops_test
