// The operands and the reference of each product. The typed call is a function pointer, so all this is compiled once.
#pragma once

#include <deque>

#include "../activation/function_reference.hpp"
#include "factor.hpp"

namespace fusedops_test {

class product_problem;

enum class product_op : std::uint8_t { gemm, linear, linear_backward, grouped_gemm, grouped_gemm_weight_grad };

/// One instantiation of a product.
struct product_kind {
  product_op op;
  const char* target;
  bool (*device_runs)();
  fo::status (*call)(const product_problem&, environment&);
  std::vector<factor_kind> factors;           ///< in the order of the arguments
  std::vector<std::optional<dtype>> results;  ///< likewise: c and z, or dx, dweight and dbias
  std::optional<dtype> vector_type = {};      ///< of the bias or the group sizes
  curve activation = {};

  [[nodiscard]] bool has_groups() const { return op >= product_op::grouped_gemm; }
  [[nodiscard]] bool is_fp8() const { return factors[0].how.has_value(); }
  [[nodiscard]] bool sums_over_tokens() const {
    return op == product_op::linear_backward || op == product_op::grouped_gemm_weight_grad;
  }

  [[nodiscard]] std::string op_name() const {
    const char* const names[] = {"gemm", "linear", "linear_backward", "grouped_gemm", "grouped_gemm_weight_grad"};
    return names[static_cast<int>(op)];
  }

  [[nodiscard]] std::string description() const {
    const char* const types[] = {"float", "f16", "bf16", "int64", "int32"};
    std::string all = op_name() + " on " + target + " (";
    for (const factor_kind& each : factors) all += each.description() + ", ";
    all += vector_type ? text("with %s, to", types[static_cast<int>(*vector_type)]) : "to";
    for (const auto& each : results) all += each ? text(" %s", types[static_cast<int>(*each)]) : "";
    return all + (activation ? ", activated)" : ")");
  }
};

class product_problem : public problem {
 public:
  const product_kind& kind;
  const product_spec asked;
  std::deque<factor> factors;
  std::vector<operand*> results;
  operand* vector = nullptr;  ///< the bias or the group sizes

  product_problem(const product_kind& chosen, const product_spec& spec)
      : problem({spec.tokens, spec.outputs, usage::plain, arrangement::dense, spec.seed}),
        kind(chosen),
        asked(spec),
        alpha_(input("alpha", role::scalar, dtype::f32,
                     spec.alpha == alpha_source::device && chosen.op != product_op::linear_backward)) {
    if (kind.has_groups()) vector = &add_vector("group_sizes", kind.vector_type, spec.groups(), false);
  }

  fo::status run(environment& env) final {
    if (env.multiprocessor_cap == 0) env.multiprocessor_cap = asked.multiprocessor_cap;
    return kind.call(*this, env);
  }

  [[nodiscard]] fo::scalar alpha() const { return scalar_of(alpha_, fixed_alpha()); }

  [[nodiscard]] group_rows groups() const {
    return {kind.has_groups() ? vector->values() : numbers{static_cast<double>(asked.tokens)}, asked.tokens};
  }

  /// After the first time, the groups move too.
  void draw_inputs() final {
    if (alpha_.exists()) alpha_.assign({asked.is_exact() ? std::exp2(random.below(3) - 3) : random.between(-2, 2)});
    if (kind.has_groups()) {
      vector->assign(std::exchange(is_drawn_, true) ? draw_group_sizes(rows, asked.groups(), random)
                                                    : asked.group_sizes);
    } else if (vector != nullptr) {
      vector->assign(asked.draw(vector->size(), random));
    }
    for (operand* each : results) each->assign(is_added_to(*each) ? asked.draw(each->size(), random) : numbers{NAN});
    draw_factors();
  }

 protected:
  virtual void draw_factors() = 0;
  [[nodiscard]] virtual bool is_added_to(const operand& /*result*/) const { return asked.accumulate; }

  [[nodiscard]] std::uint32_t expected_faults() const final {
    return groups().is_out_of_range ? fo::fault::group_size_out_of_range : 0;
  }

  void add_factor(const char* name, fo::extents shape) {
    const bool is_misaligned = factors.empty() ? asked.misaligned.first_factor : asked.misaligned.other_factors;
    adopt(factors.emplace_back(name, kind.factors[factors.size()], shape, is_misaligned, asked, random).parts());
  }

  void add_result(const char* name, fo::extents shape) {
    const std::optional<dtype> type = kind.results[results.size()];
    const placement place = asked.place(name, asked.misaligned.rest, shape, size_of(type.value_or(dtype::f32)), random);
    results.push_back(&add(name, role::table, type, shape, place, true));
  }

  operand& add_vector(const char* name, std::optional<dtype> type, index_t size, bool is_written) {
    return add(name, role::free_vector, type, {1, size}, {asked.misaligned.rest ? 1 : 0}, is_written);
  }

  /// For a factor with a row for each token. Rows that no group has are NaN, if they may be.
  void draw_tokens(const factor& target, bool may_end_in_nan = true) {
    numbers values = draw_with_nan(target);
    const group_rows now = groups();
    const auto spoil = [&](index_t first, index_t end) {
      std::fill(values.begin() + first * target.shape.cols, values.begin() + end * target.shape.cols, NAN);
    };
    if (may_end_in_nan) spoil(now.end(), rows);
    if (asked.has_nan && kind.has_groups()) spoil(now.starts[1], now.starts[2]);
    target.assign(values, random);
  }

  numbers draw_with_nan(const factor& target) {
    numbers values = asked.draw(target.size(), random);
    if (asked.has_nan && !kind.has_groups()) values[random.below(target.size())] = NAN;
    return values;
  }

  /// Element `i` of `result`, whose terms start at `a` and `b`.
  [[nodiscard]] bounded element(const operand& result, index_t i, const double* a, const double* b, index_t terms,
                                double bias = 0) const {
    const adder used = asked.is_exact() ? adder::exact : kind.is_fp8() && on_gpu ? adder::narrow : adder::fp32;
    const bounded biased = finished(dot(a, b, terms, used), value_of(alpha_, fixed_alpha()), bias, used);
    return is_added_to(result) ? finished(biased, 1, result[i], used) : biased;
  }

 private:
  [[nodiscard]] float fixed_alpha() const {
    if (asked.alpha != alpha_source::host || kind.op == product_op::linear_backward) return 1;
    return asked.is_exact() ? -0.5F : 0.3F;
  }

  /// One without a type does not exist, and has a null view.
  operand& add(const char* name, role shape_kind, std::optional<dtype> type, fo::extents shape, const placement& place,
               bool is_written) {
    if (!type) return output(name, shape_kind, dtype::f32, {}, false);
    operand& added = placed_.emplace_back(name, shape_kind, *type, shape, place);
    (is_written ? added.is_written : added.is_read) = true;
    adopt({&added});
    return added;
  }

  operand& alpha_;
  std::deque<operand> placed_;
  bool is_drawn_ = false;
};

/// gemm, linear and grouped_gemm
class forward_problem final : public product_problem {
 public:
  forward_problem(const product_kind& chosen, const product_spec& spec) : product_problem(chosen, spec) {
    const index_t count = kind.has_groups() ? spec.groups() : 1;
    add_factor(is_linear() ? "x" : "a", {rows, spec.inputs});
    if (is_linear()) {
      add_factor("weight", {cols, spec.inputs});
      vector = &add_vector("bias", spec.leaves_out ? std::nullopt : kind.vector_type, cols, false);
    } else {
      add_factor("b", {spec.inputs * (spec.side_by_side ? 1 : count), cols * (spec.side_by_side ? count : 1)});
    }
    add_result(is_linear() ? "y" : "c", {rows, cols});
    add_result("z", {rows, cols});
  }

 private:
  [[nodiscard]] bool is_linear() const { return kind.op == product_op::linear; }

  void draw_factors() override {
    draw_tokens(factors[0]);
    const factor& b = factors[1];
    numbers values = draw_with_nan(b);
    for (index_t i = 0; asked.has_nan && kind.has_groups() && i < b.size(); ++i) {
      if ((asked.side_by_side ? i % b.shape.cols / cols : i / b.shape.cols / asked.inputs) == 1) values[i] = NAN;
    }
    b.assign(values, random);

    // Rows after the last group would come out as NaN, so poison could not tell whether they were written.
    for (operand* result : results) {
      if (!result->exists()) continue;
      numbers start = result->values();
      std::fill(start.begin() + groups().end() * cols, start.end(), 77);
      result->assign(start);
    }
  }

  void compare_outputs() const override {
    const operand& c = *results[0];
    const lines a = factors[0].rows();
    const lines b = is_linear() ? factors[1].rows() : factors[1].columns();
    const group_rows now = groups();
    expectation sums = exactly(c.values());
    for (index_t group = 0; group < now.count(); ++group) {
      for (index_t i = now.starts[group] * cols; i < now.starts[group + 1] * cols; ++i) {
        const index_t col = i % cols;
        const double* column = asked.side_by_side ? b.at(group * cols + col) : b.at(col, group * asked.inputs);
        const double bias = is_linear() && vector->exists() ? (*vector)[col] : 0;
        sums[i] = element(c, i, a.at(i / cols), column, asked.inputs, bias);
      }
    }
    const index_t written = (asked.zero_unused_rows ? rows : now.end()) * cols;
    for (index_t i = now.end() * cols; i < written; ++i) sums[i] = is_added_to(c) ? c[i] : 0;
    expect_if_exists(*results[1], sums);
    for (index_t i = 0; kind.activation && i < written; ++i) sums[i] = activated(sums[i]);
    c.expect(sums);
  }

  /// The slope is taken on both sides, for a kink in between. No activation's slope changes faster than x does twice.
  [[nodiscard]] bounded activated(bounded z) const {
    const bounded y = kind.activation(z.value).value;
    if (z.error == 0) return y;
    const auto steepness = [&](double x) { return std::fabs(kind.activation(x).slope.value); };
    const double slope = std::fmax(steepness(z.value - z.error), steepness(z.value + z.error)) + 2 * z.error;
    return {y.value, y.error + slope * z.error};
  }
};

class weight_grad_problem final : public product_problem {
 public:
  weight_grad_problem(const product_kind& chosen, const product_spec& spec) : product_problem(chosen, spec) {
    add_factor("dy", {rows, cols});
    add_factor("x", {rows, spec.inputs});
    add_result("dweight", {spec.groups() * cols, spec.inputs});
  }

 private:
  void draw_factors() override {
    for (const factor& each : factors) draw_tokens(each, !kind.is_fp8());
  }

  void compare_outputs() const override {
    const operand& dw = *results[0];
    const lines dy = factors[0].columns();
    const lines x = factors[1].columns();
    const group_rows now = groups();
    expectation sums(dw.size());
    for (index_t i = 0; i < dw.size(); ++i) {
      const index_t row = i / dw.cols;
      const index_t group = row / cols;
      const index_t first = now.starts[group];
      sums[i] = now.size(group) == 0
                    ? bounded(asked.accumulate ? dw[i] : 0)
                    : element(dw, i, dy.at(row % cols, first), x.at(i % dw.cols, first), now.size(group));
    }
    dw.expect(sums);
  }
};

class linear_backward_problem final : public product_problem {
 public:
  linear_backward_problem(const product_kind& chosen, const product_spec& spec) : product_problem(chosen, spec) {
    add_factor("dy", {rows, cols});
    add_factor("x", {rows, spec.inputs});
    add_factor("weight", {cols, spec.inputs});
    add_result("dx", {rows, spec.inputs});
    add_result("dweight", {cols, spec.inputs});
    results.push_back(&add_vector("dbias", spec.leaves_out ? std::nullopt : kind.results[2], cols, true));
  }

 private:
  [[nodiscard]] bool is_added_to(const operand& result) const override {
    return asked.accumulate && &result != results[0];
  }

  void draw_factors() override {
    for (const factor& each : factors) each.assign(draw_with_nan(each), random);
  }

  void compare_outputs() const override {
    const lines dy_columns = factors[0].columns();
    expect_product(*results[0], factors[0].rows(), factors[2].columns());
    expect_product(*results[1], dy_columns, factors[1].columns());
    expect_product(*results[2], {numbers(rows, 1), rows}, dy_columns);
  }

  void expect_product(const operand& result, const lines& a, const lines& b) const {
    expectation sums(result.size());
    for (index_t i = 0; i < result.size(); ++i) {
      sums[i] = element(result, i, a.at(i / result.cols), b.at(i % result.cols), a.length);
    }
    expect_if_exists(result, sums);
  }
};

/// The nearest problem that this kind of call takes.
inline product_spec fitted(product_spec spec, const product_kind& kind) {
  spec.accumulate = spec.accumulate && !kind.activation;
  if (kind.op != product_op::grouped_gemm || spec.groups() < 2) return spec;
  const fo::extents block = kind.factors[1].block();
  index_t& repeated = spec.side_by_side ? spec.outputs : spec.inputs;
  if ((spec.side_by_side ? block.rows : block.cols) > 1) repeated = pieces(repeated, 128) * 128;
  return spec;
}

inline std::unique_ptr<product_problem> make_problem(const product_kind& kind, const product_spec& spec) {
  std::unique_ptr<product_problem> made;
  if (kind.op == product_op::linear_backward) {
    made = std::make_unique<linear_backward_problem>(kind, spec);
  } else if (kind.op == product_op::grouped_gemm_weight_grad) {
    made = std::make_unique<weight_grad_problem>(kind, spec);
  } else {
    made = std::make_unique<forward_problem>(kind, spec);
  }
  made->draw_inputs();
  return made;
}

/// Calls `test` on a problem, and has any failure name the case.
inline void with_problem(const product_kind& kind, const product_spec& wanted,
                         const std::function<void(product_problem&)>& test) {
  const product_spec spec = fitted(wanted, kind);
  INFO(kind.description(), ", ", spec.description());
  test(*make_problem(kind, spec));
}

inline void check_product(const product_kind& kind, const product_spec& spec) {
  with_problem(kind, spec, [](problem& made) { made.run_and_verify(); });
}

}  // namespace fusedops_test
