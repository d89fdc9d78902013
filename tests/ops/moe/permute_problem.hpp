// Permuting and unpermuting as problems, each in both passes.
#pragma once

#include <fusedops/ops/moe/permute.hpp>
#include <fusedops/ops/moe/unpermute.hpp>

#include "map_problem.hpp"
#include "support/finite_differences.hpp"
#include "support/fused_outputs.hpp"
#include "support/user_arguments.hpp"

namespace fusedops_test {

class moving_problem : public map_problem {
 protected:
  operand& weights;

  moving_problem(const problem_spec& spec, bool is_weighted)
      : map_problem(spec, false),
        weights(input("weights", role::matrix, dtype::f32, {rows, k}, is_weighted && takes_optional())) {}

  [[nodiscard]] fo::extents permuted_shape() const { return {capacity, cols}; }

  void draw_map() {
    const index_t experts = 1 + random.below(9);
    const sorted_choices sorted(drawn_experts(experts), experts, capacity);
    map_rows.assign(sorted.rows);
    map_choices.assign(sorted.choices);
    if (weights.exists()) draw(weights, -1, 1);
  }

  /// NaN after the last group, where nothing may be read.
  void draw_permuted(operand& permuted) {
    numbers values = random.many_between(permuted.size(), -2, 2);
    for (index_t row = 0; row < capacity; ++row) {
      if (map_choices[row] < 0) std::fill_n(values.begin() + row * cols, cols, NAN);
    }
    permuted.assign(values);
  }

  [[nodiscard]] std::uint32_t expected_faults() const override {
    return has_bad_index(map_rows.values(), capacity) || has_bad_index(map_choices.values(), rows * k)
               ? fo::fault::index_out_of_range
               : 0;
  }

  /// Calls `visit(choice, place in the tokens' matrix, place in the permuted one)` for each element of each kept
  /// choice.
  template <class Visit>
  void each_copy(Visit visit) const {
    for (index_t choice = 0; choice < rows * k; ++choice) {
      const auto row = static_cast<index_t>(map_rows[choice]);
      if (row < 0 || row >= capacity) continue;
      for (index_t col = 0; col < cols; ++col) visit(choice, choice / k * cols + col, row * cols + col);
    }
  }

  static bounded weighted(const numbers& factors, index_t choice, double value) {
    return factors.empty() ? bounded(value) : bounded(factors[choice]) * value;
  }

  [[nodiscard]] expectation spread(const numbers& tokens, const numbers& factors) const {
    expectation permuted(capacity * cols);
    each_copy(
        [&](index_t choice, index_t from, index_t to) { permuted[to] = weighted(factors, choice, tokens[from]); });
    return permuted;
  }

  [[nodiscard]] expectation combined(const numbers& permuted, const numbers& factors) const {
    expectation tokens(rows * cols);
    each_copy([&](index_t choice, index_t to, index_t from) {
      tokens[to] = tokens[to] + weighted(factors, choice, permuted[from]);
    });
    return tokens;
  }
};

/// moe_unpermute, or moe_permute_backward.
class combine_problem : public moving_problem {
 public:
  combine_problem(const problem_spec& spec, bool is_unpermute, dtype permuted_type, dtype result_type)
      : moving_problem(spec, is_unpermute),
        permuted(input(is_unpermute ? "yp" : "dxp", role::table, permuted_type, permuted_shape())),
        result(output(is_unpermute ? "y" : "dx", role::matrix, result_type)) {}

  void draw_inputs() override {
    draw_map();
    draw_permuted(permuted);
  }

  void compare_with_finite_differences() const {
    numbers x(result.size());
    check_gradient(result, x, [&] { return weighted_sum(spread(x, {}), permuted.values()); });
  }

 protected:
  operand &permuted, &result;

  void compare_outputs() const override { result.expect(combined(permuted.values(), weights.values())); }
};

/// moe_permute, or moe_unpermute_backward.
class spread_problem : public moving_problem {
 public:
  spread_problem(const problem_spec& spec, bool is_backward, dtype tokens_type, dtype yp_type, const output_plan& plan)
      : moving_problem(spec, is_backward),
        tokens(input(is_backward ? "dy" : "x", role::matrix, tokens_type)),
        dweights(output("dweights", role::matrix, dtype::f32, {rows, k}, is_backward && takes_optional())),
        yp(input("yp", role::table, yp_type, permuted_shape(), dweights.exists())),
        plain(plain_output(is_backward ? "dyp" : "xp", plan)),
        fused(is_backward ? "dyp" : "xp", plan, permuted_shape(), spec, random) {
    adopt(fused.operands());
  }

  void draw_inputs() override {
    draw_map();
    draw(tokens, -2, 2);
    if (yp.exists()) draw_permuted(yp);
  }

  void compare_with_finite_differences() const {
    numbers rows_now = yp.values();
    numbers weights_now = weights.values();
    const auto objective = [&] { return weighted_sum(combined(rows_now, weights_now), tokens.values()); };
    check_gradient(plain, rows_now, objective);
    check_gradient(dweights, weights_now, objective);
  }

 protected:
  operand &tokens, &dweights, &yp, &plain;
  fused_output fused;

  void compare_outputs() const override {
    const expectation values = spread(tokens.values(), weights.values());
    if (values.empty() && !plain.exists()) {
      fused.part(0).expect({});  // which knows that an amax is measured all the same
    } else {
      fused.expect(plain, values);
    }
    if (!dweights.exists()) return;
    std::vector<bounded_sum> dots(dweights.size());
    each_copy([&](index_t choice, index_t token, index_t row) { dots[choice] += bounded(tokens[token]) * yp[row]; });
    dweights.expect(totals(dots));
  }

 private:
  operand& plain_output(const char* name, const output_plan& plan) {
    const bool overwrites = use() == usage::in_place || (use() == usage::mixed && random.one_in(3));
    if (!overwrites || !yp.exists() || plan.plain != yp.type) {
      return output(name, role::table, plan.plain.value_or(dtype::f32), permuted_shape(), plan.plain.has_value());
    }
    yp.is_written = true;
    return yp;
  }
};

template <class X, class Output, class Width = fo::any_width>
struct permute : spread_problem {
  explicit permute(const problem_spec& spec) : spread_problem(spec, false, dtype_of<X>, dtype::f32, Output::plan()) {}

  template <class Context>
  fo::status call(Context& ctx, environment& env) const {
    const auto xp = Output::argument(plain, fused);
    env.lend_workspace(ctx, fo::moe_permute_workspace_bytes(ctx, tokens.as_matrix<X>(), map(), xp));
    return fo::moe_permute<Width>(ctx, tokens.as_matrix<X>(), map(), xp);
  }
};

template <class T, class DX, class Passing = as_views<>>
struct permute_backward : combine_problem {
  explicit permute_backward(const problem_spec& spec) : combine_problem(spec, false, dtype_of<T>, dtype_of<DX>) {}

  template <class Context>
  fo::status call(const Context& ctx, environment& /*env*/) const {
    return fo::moe_permute_backward<typename Passing::width>(ctx, permuted.as_matrix<T>(), map(),
                                                             Passing::template out<DX>(result));
  }
};

template <class T, class Y>
struct unpermute : combine_problem {
  explicit unpermute(const problem_spec& spec) : combine_problem(spec, true, dtype_of<T>, dtype_of<Y>) {}

  template <class Context>
  fo::status call(const Context& ctx, environment& /*env*/) const {
    const auto yp = permuted.as_matrix<T>();
    return weights.exists() ? fo::moe_unpermute(ctx, yp, map(), weights.as_matrix<float>(), result.as_matrix<Y>())
                            : fo::moe_unpermute(ctx, yp, map(), fo::none, result.as_matrix<Y>());
  }
};

template <class DY, class T, class Output, class Width = fo::any_width>
struct unpermute_backward : spread_problem {
  explicit unpermute_backward(const problem_spec& spec)
      : spread_problem(spec, true, dtype_of<DY>, dtype_of<T>, Output::plan()) {}

  template <class Context>
  fo::status call(Context& ctx, environment& env) const {
    const auto dy = tokens.as_matrix<DY>();
    const auto factors = weights.as_matrix<float>();
    const auto dyp = Output::argument(plain, fused);
    const auto dots = dweights.as_matrix<float>();
    env.lend_workspace(
        ctx, fo::moe_unpermute_backward_workspace_bytes(ctx, dy, yp.as_matrix<T>(), map(), factors, dyp, dots));
    return fo::moe_unpermute_backward<Width>(ctx, dy, yp.as_matrix<T>(), map(), factors, dyp, dots);
  }
};

}  // namespace fusedops_test
