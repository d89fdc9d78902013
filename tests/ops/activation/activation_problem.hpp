// One call of any activation op, as a problem for the shared suites.
#pragma once

#include <fusedops/ops/activation/activate.hpp>
#include <fusedops/ops/activation/gated.hpp>
#include <fusedops/ops/activation/swiglu.hpp>
#include <optional>

#include "reference.hpp"
#include "support/finite_differences.hpp"
#include "support/problem.hpp"
#include "support/targets.hpp"
#include "support/user_arguments.hpp"

namespace fusedops_test {

/// What a call does beside the forward pass. Flags, which add up.
enum feature : std::uint8_t {
  forward = 0,
  backward = 1,
  biased = 2,          ///< `add_bias` on each input
  bias_grad = 4,       ///< `with_bias_grad` on each gradient
  row_scale_grad = 8,  ///< `with_row_scale_grad`
};

struct activation_types {
  function_reference f;
  gating gate;
  unsigned features;
  dtype x, up;                  ///< dy has the type of up
  std::optional<dtype> result;  ///< none if the results go to no plain matrix
  dtype bias;
  bool may_overwrite;
};

/// For calls that work in tiles. They treat all widths alike, and a tile with one row costs the host back end as much
/// as a full one, so there they get fewer columns with the same remainder.
inline problem_spec with_few_tiles(problem_spec spec) {
  if (!on_gpu && spec.cols > 520) spec.cols = 256 + spec.cols % 128;
  return spec;
}

class activation_problem : public problem {
 public:
  activation_problem(const problem_spec& spec, activation_types chosen)
      : problem(spec),
        types(std::move(chosen)),
        reference{types.f, types.gate, {rows, cols}},
        dy(input("dy", role::matrix, types.up, has(backward))),
        x(input(is_separate() ? "gate" : "x", role::matrix, types.x, {rows, reference.x_cols()})),
        up(input("up", role::matrix, types.up, is_separate())),
        bias(input("bias", role::per_column, types.bias, {1, x.cols}, has(biased))),
        up_bias(input("bias", role::per_column, types.bias, has(biased) && is_separate())),
        row_scale(input("row_scale", role::per_row, dtype::f32, has(row_scale_grad) || takes_optional())),
        result(result_matrix(result_name(), true)),
        dup(result_matrix("dup", has_dup())),
        dbias(output("dbias", role::per_column, types.bias, {1, x.cols}, has(bias_grad))),
        dup_bias(output("dbias", role::per_column, types.bias, has(bias_grad) && is_separate())),
        drow_scale(output("drow_scale", role::per_row, dtype::f32, has(row_scale_grad))) {}

  void draw_inputs() override {
    draw(dy, -1, 1);
    draw(x, -8, 8);
    draw(up, -4, 4);
    for (operand* each : {&bias, &up_bias, &row_scale}) draw(*each, -2, 2);
    if (accumulates) draw(dbias, -4, 4);
    if (up_accumulates) draw(dup_bias, -4, 4);
  }

  [[nodiscard]] bool has_float_gradients() const { return has(backward) && types.result == dtype::f32; }

  /// Keeps values and slopes near 1, as `check_gradient` asks.
  void check_against_finite_differences() {
    for (operand* each : {&x, &up, &bias, &up_bias, &row_scale}) draw(*each, -1.5, 1.5);
    for (operand* each : {&dbias, &dup_bias}) each->assign({0});
    run_and_verify();
    activation_reference smooth = reference;
    smooth.rounds_sums = false;
    activation_point at = point();
    const auto check = [&](const operand& gradient, numbers& coordinates) {
      if (!gradient.exists()) return;
      check_gradient(gradient, coordinates, [&] { return weighted_sum(smooth.forward(at), dy.values()); });
    };
    check(result, at.x);
    check(dup, at.up);
    check(dbias, at.bias);
    check(dup_bias, at.up_bias);
    check(drow_scale, at.row_scale);
  }

 protected:
  const activation_types types;
  const activation_reference reference;
  operand &dy, &x, &up, &bias, &up_bias, &row_scale;
  operand& result;  ///< y, dx or dgate
  operand &dup, &dbias, &dup_bias, &drow_scale;
  const bool accumulates = random.one_in(3);
  const bool up_accumulates = random.one_in(3);

  [[nodiscard]] bool has(feature wanted) const { return (types.features & wanted) != 0; }
  [[nodiscard]] bool is_separate() const { return types.gate == gating::separate; }
  [[nodiscard]] bool has_dup() const { return has(backward) && is_separate(); }
  [[nodiscard]] const char* result_name() const { return has_dup() ? "dgate" : has(backward) ? "dx" : "y"; }
  [[nodiscard]] fo::extents result_shape() const { return {rows, has(backward) ? x.cols : cols}; }

  virtual void expect_result(const operand& matrix, const expectation& expected) const { matrix.expect(expected); }

  void compare_outputs() const override {
    if (!has(backward)) return expect_result(result, reference.forward(point()));
    const activation_gradients expected = reference.backward(point(), dy.values());
    expect_result(result, expected.dx);
    if (has_dup()) expect_result(dup, expected.dup);
    if (dbias.exists()) dbias.expect(column_sums(expected.dx, x.cols, dbias.values()));
    if (dup_bias.exists()) dup_bias.expect(column_sums(expected.dup, cols, dup_bias.values()));
    expect_if_exists(drow_scale, expected.drow_scale);
  }

 private:
  [[nodiscard]] activation_point point() const {
    return {x.values(), up.values(), bias.values(), up_bias.values(), row_scale.values()};
  }

  operand& result_matrix(const char* name, bool is_wanted) {
    const dtype type = types.result.value_or(dtype::f32);
    const bool exists = is_wanted && types.result.has_value();
    if (exists && types.may_overwrite) {
      if (types.gate != gating::packed) return output_or(name, type, {&dy, &x, &up});
      const bool overwrites = use() == usage::in_place || (use() == usage::mixed && random.one_in(3));
      if (overwrites && has(backward) && x.type == type) {
        x.is_written = true;
        return x;
      }
    }
    return output(name, role::matrix, type, result_shape(), exists);
  }
};

/// In place of a function: calls `swiglu` or `swiglu_backward`.
struct by_swiglu {};
inline function_reference reference_of(by_swiglu /*f*/) { return reference_of(act::silu{}); }

/// The instance of a function that the problems use.
template <class Function>
inline constexpr Function example_of{};
template <>
inline constexpr act::clamped_silu example_of<act::clamped_silu>{2.5F, 1.25F, 0.5F};

/// The typed call, but for its outputs.
template <class Function, gating Gate, unsigned Features, class X, class Up, class Bias, class Passing>
class activation_call : public activation_problem {
 protected:
  activation_call(const problem_spec& spec, std::optional<dtype> result_type, bool may_overwrite)
      : activation_problem(spec, {reference_of(example_of<Function>), Gate, Features, dtype_of<X>, dtype_of<Up>,
                                  result_type, dtype_of<Bias>, may_overwrite}) {}

  /// `second` is for dup.
  template <class Context, class Output>
  fo::status call_into(Context& ctx, environment& env, const Output& first, const Output& second) const {
    const auto first_input = source<X>(x, bias);
    if constexpr ((Features & backward) == 0 && Gate == gating::separate) {
      return call_forward(ctx, first_input, source<Up>(up, up_bias), first);
    } else if constexpr ((Features & backward) == 0) {
      return call_forward(ctx, first_input, first);
    } else if constexpr (Gate == gating::separate) {
      return call_backward(ctx, env, upstream(), first_input, source<Up>(up, up_bias),
                           gradient(first, dbias, accumulates), gradient(second, dup_bias, up_accumulates));
    } else {
      return call_backward(ctx, env, upstream(), first_input, gradient(first, dbias, accumulates));
    }
  }

 private:
  using width = typename Passing::width;
  static constexpr bool is_swiglu = std::is_same_v<Function, by_swiglu>;

  template <class T>
  [[nodiscard]] auto source(const operand& matrix, [[maybe_unused]] const operand& added) const {
    if constexpr ((Features & biased) != 0) {
      return fo::add_bias(Passing::template in<T>(matrix), added.as_vector<Bias>());
    } else {
      return Passing::template in<T>(matrix);
    }
  }

  [[nodiscard]] auto upstream() const {
    if constexpr ((Features & row_scale_grad) != 0) {
      return fo::with_row_scale_grad(Passing::template in<Up>(dy), drow_scale.as_vector<float>());
    } else {
      return Passing::template in<Up>(dy);
    }
  }

  template <class Output>
  static auto gradient(const Output& target, [[maybe_unused]] const operand& sums, [[maybe_unused]] bool adds) {
    if constexpr ((Features & bias_grad) != 0) {
      return fo::with_bias_grad(target, sums.as_vector<Bias>(), adds);
    } else {
      return target;
    }
  }

  template <class Context, class... Tensors>
  fo::status call_forward(const Context& ctx, const Tensors&... tensors) const {
    const auto scale = row_scale.as_vector<float>();
    if constexpr (is_swiglu) {
      return fo::swiglu<width>(ctx, tensors..., {scale});
    } else if constexpr (Gate == gating::none) {
      return fo::activate<width>(ctx, example_of<Function>, tensors..., {scale});
    } else {
      return fo::gated<width>(ctx, example_of<Function>, tensors..., {scale});
    }
  }

  template <class Context, class... Tensors>
  fo::status call_backward(Context& ctx, environment& env, const Tensors&... tensors) const {
    const auto scale = row_scale.as_vector<float>();
    if constexpr (is_swiglu) {
      lend(ctx, env, fo::swiglu_backward_workspace_bytes(ctx, tensors..., {scale}));
      return fo::swiglu_backward<width>(ctx, tensors..., {scale});
    } else if constexpr (Gate == gating::none) {
      lend(ctx, env, fo::activate_backward_workspace_bytes(ctx, example_of<Function>, tensors..., {scale}));
      return fo::activate_backward<width>(ctx, example_of<Function>, tensors..., {scale});
    } else {
      lend(ctx, env, fo::gated_backward_workspace_bytes(ctx, example_of<Function>, tensors..., {scale}));
      return fo::gated_backward<width>(ctx, example_of<Function>, tensors..., {scale});
    }
  }

  /// Only the gradients of the bias and the row scale may need a workspace, so the other calls get none.
  template <class Context>
  void lend(Context& ctx, environment& env, std::size_t bytes) const {
    env.lend_workspace(ctx, has(bias_grad) || has(row_scale_grad) ? bytes : 0);
  }
};

}  // namespace fusedops_test
