// swiglu and swiglu_backward.
#include <fusedops/ops/activation/swiglu.hpp>

#include "support/finite_differences.hpp"
#include "support/promises/matrix_op.hpp"
#include "support/user_arguments.hpp"

namespace fusedops_test {
namespace {

bounded logistic(double x) { return 1 / (1 + exponential(-x)); }

expectation swiglu_reference(const numbers& gate, const numbers& up) {
  expectation y(gate.size());
  for (std::size_t i = 0; i < y.size(); ++i) y[i] = gate[i] * logistic(gate[i]) * up[i];
  return y;
}

expectation dgate_reference(const numbers& dy, const numbers& gate, const numbers& up) {
  expectation dgate(gate.size());
  for (std::size_t i = 0; i < dgate.size(); ++i) {
    const bounded s = logistic(gate[i]);
    dgate[i] = s * (1 + gate[i] * (1 - s)) * up[i] * dy[i];
  }
  return dgate;
}

struct swiglu_types {
  bool is_backward;
  dtype gate, up, result;  ///< dy has the type of up
};

class swiglu_problem : public problem {
 public:
  swiglu_problem(const problem_spec& spec, const swiglu_types& types)
      : problem(spec),
        dy(input("dy", role::matrix, types.up, types.is_backward)),
        gate(input("gate", role::matrix, types.gate)),
        up(input("up", role::matrix, types.up)),
        y_or_dup(output_or(types.is_backward ? "dup" : "y", types.result, {&dy, &gate, &up})),
        dgate(types.is_backward ? output_or("dgate", types.result, {&dy, &gate, &up}) : y_or_dup) {}

  void draw_inputs() override {
    draw(dy, -1, 1);
    draw(gate, -8, 8);
    draw(up, -2, 2);
  }

  void compare_with_finite_differences() const {
    numbers gates = gate.values();
    numbers ups = up.values();
    const auto objective = [&] { return weighted_sum(swiglu_reference(gates, ups), dy.values()); };
    check_gradient(dgate, gates, objective);
    check_gradient(y_or_dup, ups, objective);
  }

 protected:
  operand &dy, &gate, &up, &y_or_dup, &dgate;

  void compare_outputs() const override {
    y_or_dup.expect(swiglu_reference(gate.values(), (dy.exists() ? dy : up).values()));
    if (dy.exists()) dgate.expect(dgate_reference(dy.values(), gate.values(), up.values()));
  }
};

template <bool IsBackward, class Gate, class Up = Gate, class Result = Gate, class Passing = as_views<>>
struct swiglu_form : swiglu_problem {
  explicit swiglu_form(const problem_spec& spec)
      : swiglu_problem(spec, {IsBackward, dtype_of<Gate>, dtype_of<Up>, dtype_of<Result>}) {}

  template <class Context>
  fo::status call(const Context& ctx, environment& /*env*/) const {
    using width = typename Passing::width;
    const auto gates = Passing::template in<Gate>(gate);
    const auto ups = Passing::template in<Up>(up);
    const auto last = Passing::template out<Result>(y_or_dup);
    if constexpr (IsBackward) {
      return fo::swiglu_backward<width>(ctx, Passing::template in<Up>(dy), gates, ups,
                                        Passing::template out<Result>(dgate), last);
    } else {
      return fo::swiglu<width>(ctx, gates, ups, last);
    }
  }
};

struct swiglu_in_kernel : swiglu_form<true, float> {
  using swiglu_form::swiglu_form;

  /// A block for each row. y is linear in up, so forward with dy in its place must give dup.
  struct kernel {
    fo::matrix_view<float> dy, gate, up, dgate, dup;

    FUSEDOPS_DEVICE void operator()(index_t row) const {
      for (index_t col = fo::device::thread_index(); col < dy.cols; col += fo::device::block_threads()) {
        const index_t i = row * dy.cols + col;
        fo::device::swiglu_backward(dy.data[i], gate.data[i], up.data[i], dgate.data[i], dup.data[i]);
        if (col % 2 == 0) dup.data[i] = fo::device::swiglu(gate.data[i], dy.data[i]);
      }
    }
  };

  template <class Context>
  fo::status call(const Context& ctx, environment& /*env*/) const {
    return fo::launch(ctx, "user_kernel", {rows, 64},
                      kernel{dy.as_matrix<float>(), gate.as_matrix<float>(), up.as_matrix<float>(),
                             dgate.as_matrix<float>(), y_or_dup.as_matrix<float>()});
  }
};

template <class T>
std::vector<T> side_by_side(const std::vector<T>& left, const std::vector<T>& right, index_t cols) {
  std::vector<T> joined;
  for (index_t first = 0; first < static_cast<index_t>(left.size()); first += cols) {
    joined.insert(joined.end(), left.begin() + first, left.begin() + first + cols);
    joined.insert(joined.end(), right.begin() + first, right.begin() + first + cols);
  }
  return joined;
}

}  // namespace

variant_list variants_under_test() {
  return variant_list()
      .add<swiglu_form<false, bf16>>("swiglu", "bf16")
      .add<swiglu_form<false, float, f16, f16>>("swiglu", "float gate, else f16")
      .add<swiglu_form<true, bf16>>("swiglu_backward", "bf16")
      .add<swiglu_form<true, float>>("swiglu_backward", "float")
      .add<swiglu_form<true, f16, f16, float>>("swiglu_backward", "f16 to float");
}

TEST_CASE("gradients match finite differences") {
  for (const variant& each : variant_list().add<swiglu_form<true, float>>("swiglu_backward", "float")) {
    each.with({3, 50}, [](problem& made) {
      made.run_and_verify();
      static_cast<swiglu_problem&>(made).compare_with_finite_differences();
    });
  }
}

TEST_CASE("fixed_width") {
  check_fixed_width(variant_list().add<swiglu_form<false, bf16, bf16, bf16, at_fixed_width<1024>>>("swiglu", "bf16"),
                    1024);
  check_fixed_width(variant_list().add<swiglu_form<true, f16, f16, f16, at_fixed_width<77>>>("swiglu_backward", "f16"),
                    77);
}

TEST_CASE("a user's own inputs and outputs") {
  check_widths(variant_list().add<swiglu_form<true, bf16, bf16, float, as_user_types>>("swiglu_backward", "user types"),
               {1, 40, 1001, 4096});
}

TEST_CASE("inside a user's kernel") {
  for (const variant& each : variant_list().add<swiglu_in_kernel>("device::swiglu", "float")) each.check({3, 100});
}

TEST_CASE("gate and up as the halves of one matrix, with the gradient in place") {
  random_source random(1);
  for (const index_t cols : {1, 5, 8, 100, 1024, 4099}) {
    INFO("columns: ", cols);
    const fo::extents shape{5, cols};
    const buffer<bf16> gate(shape, random.many_between(5 * cols, -8, 8));
    const buffer<bf16> up(shape, random.many_between(5 * cols, -2, 2));
    const buffer<bf16> dy(shape, random.many_between(5 * cols, -1, 1));
    const buffer<bf16> x({5, 2 * cols}, side_by_side(gate.values(), up.values(), cols));
    const buffer<bf16> y(shape);
    require_ok(fo::swiglu(fo::context(), x.matrix(), y.matrix()));
    y.expect(swiglu_reference(gate.values(), up.values()));
    require_ok(fo::swiglu_backward(fo::context(), dy.matrix(), x.matrix(), x.matrix()));
    x.expect(side_by_side(dgate_reference(dy.values(), gate.values(), up.values()),
                          swiglu_reference(gate.values(), dy.values()), cols));
  }
}

TEST_CASE("a matrix that does not split into halves is refused") {
  const buffer<bf16> odd({2, 7}, {1});
  const buffer<bf16> even({2, 6}, {1});
  const buffer<bf16> half({2, 3}, {1});
  const fo::context ctx;
  check_invalid(fo::swiglu(ctx, odd.matrix(), half.matrix()), "swiglu", {"x has 7 columns"});
  check_invalid(fo::swiglu_backward(ctx, half.matrix(), odd.matrix(), even.matrix()), "swiglu_backward", {" x has 7"});
  check_invalid(fo::swiglu_backward(ctx, half.matrix(), even.matrix(), odd.matrix()), "swiglu_backward", {"dx has 7"});
  for (const tensor* each : {&odd, &even, &half}) each->expect_unchanged();
}

TEST_CASE("gates whose exponential overflows") {
  const buffer<float> gate({1, 6}, {-1e30, -100, -14, 14, 100, 1e30});
  const buffer<float> ones({1, 6}, {1});
  const buffer<float> dgate({1, 6});
  const buffer<float> dup({1, 6});
  require_ok(
      fo::swiglu_backward(fo::context(), ones.matrix(), gate.matrix(), ones.matrix(), dgate.matrix(), dup.matrix()));
  // silu(14) is 14 - 1.2e-5.
  dup.expect_near({0, 0, 0, 14, 100, 1e30}, 2e-5);
  dgate.expect_near({0, 0, 0, 1, 1, 1}, 2e-5);

  const buffer<bf16> narrow_gate({1, 6}, gate.values());
  const buffer<bf16> y({1, 6}, {1});
  require_ok(fo::swiglu(fo::context(), narrow_gate.matrix(), y.matrix(), y.matrix()));
  y.expect_near({0, 0, 0, 14, 100, 1e30}, 2e-5);
}

TEST_CASE("every misalignment of an input against every one of the output") {
  random_source random(2);
  for (const index_t cols : {1, 7, 8, 15, 16, 17, 24, 263, 520}) {
    const buffer<bf16> up({2, cols}, random.many_between(2 * cols, -2, 2));
    for (index_t from = 0; from < 8; ++from) {
      const buffer<bf16> gate({2, cols}, random.many_between(2 * cols, -8, 8), {from});
      for (index_t to = 0; to < 8; to += is_small_run() ? 3 : 1) {
        INFO(cols, " columns, from offset ", from, " to offset ", to);
        const buffer<bf16> y({2, cols}, {}, {to, cols + 8});
        require_ok(fo::swiglu(fo::context(), gate.matrix(), up.matrix(), y.matrix()));
        y.expect(swiglu_reference(gate.values(), up.values()));
      }
    }
  }
}

TEST_SUITE("huge") {
  TEST_CASE("a row of more than 2^31 columns") {
    if_memory_allows([] {
      const index_t cols = (index_t{1} << 31) + 8;
      const repeating_buffer<bf16> x(cols, {32, 0, 64});
      require_ok(fo::swiglu(fo::context(), x.matrix(cols), x.matrix(cols), x.matrix(cols)));
      x.expect({1024, 0, 4096}, 0);
    });
  }
}

}  // namespace fusedops_test
