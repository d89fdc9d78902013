// softmax_backward and log_softmax_backward.
#include <fusedops/ops/softmax/log_softmax.hpp>
#include <fusedops/ops/softmax/softmax.hpp>

#include "reference.hpp"
#include "support/finite_differences.hpp"
#include "support/promises/matrix_op.hpp"
#include "support/user_arguments.hpp"
#include "support/user_kernel.hpp"

namespace fusedops_test {
namespace {

constexpr result_kind plain = result_kind::probabilities;
constexpr result_kind logs = result_kind::logarithms;

struct backward_types {
  result_kind kind;
  bool drops;
  dtype dy, y, dx;
};

class backward_problem : public problem {
 public:
  backward_problem(const problem_spec& spec, const backward_types& types)
      : problem(spec),
        kind(types.kind),
        drops(types.drops),
        options(draw_options(spec, random)),
        dy(input("dy", role::matrix, types.dy)),
        y(input("y", role::matrix, types.y)),
        dx(output_or("dx", types.dx, {&dy, &y})) {}

  /// The formula does not need rows that add up to exactly 1.
  void draw_inputs() override {
    numbers saved = random.many_between(y.size(), 0, 2 / static_cast<double>(std::max<index_t>(cols, 1)));
    for (double& value : saved) {
      if (use() == usage::mixed && random.one_in(8)) value = 0;
      if (kind == logs) value = std::log(value);
    }
    y.assign(poisoned_outside_window(saved, {rows, cols}, options));
    dy.assign(poisoned_outside_window(random.many_between(dy.size(), -8, 24), {rows, cols}, options));
    dropout.draw(random);
  }

 protected:
  const result_kind kind;
  const bool drops;
  const fo::softmax_options options;
  operand &dy, &y, &dx;
  drawn_dropout dropout{use(), random};

  void compare_outputs() const override {
    expectation g = exactly(dy.values());
    if (drops) {
      const expectation factors = dropout.factors({rows, cols});
      for (std::size_t i = 0; i < g.size(); ++i) g[i] = times_factor(g[i], factors[i]);
    }
    dx.expect(softmax_gradient_reference(kind, g, y.values(), {rows, cols}, options));
  }
};

template <result_kind Kind, class DY, bool Drops = false, class Y = DY, class DX = DY, class Passing = as_views<>>
struct backward : backward_problem {
  explicit backward(const problem_spec& spec)
      : backward_problem(spec, {Kind, Drops, dtype_of<DY>, dtype_of<Y>, dtype_of<DX>}) {}

  [[nodiscard]] auto gradient() const {
    if constexpr (Drops) {
      return fo::dropped(dy.as_matrix<const DY>(), dropout.options());
    } else {
      return Passing::template in<DY>(dy);
    }
  }

  template <class Context>
  fo::status call(const Context& ctx, environment& /*env*/) const {
    using width = typename Passing::width;
    const auto target = Passing::template out<DX>(dx);
    if constexpr (Kind == logs) {
      return fo::log_softmax_backward<width>(ctx, gradient(), y.as_matrix<Y>(), target, options);
    } else {
      return fo::softmax_backward<width>(ctx, gradient(), y.as_matrix<Y>(), target, options);
    }
  }
};

template <result_kind Kind, class Gradient, class T>
struct row_op {
  Gradient dy;
  fo::matrix_view<T> y, dx;
  fo::softmax_options options;

  FUSEDOPS_DEVICE void operator()(fo::device::team team, index_t row) const {
    if constexpr (Kind == logs) {
      fo::device::log_softmax_backward(team, row, dy, y, dx, options);
    } else {
      fo::device::softmax_backward(team, row, dy, y, dx, options);
    }
  }
};

template <result_kind Kind, class T, bool Drops>
struct in_kernel : backward<Kind, T, Drops> {
  using backward<Kind, T, Drops>::backward;

  template <class Context>
  fo::status call(const Context& ctx, environment& /*env*/) const {
    const row_op<Kind, decltype(this->gradient()), T> op{this->gradient(), this->y.template as_matrix<T>(),
                                                         this->dx.template as_matrix<T>(), this->options};
    return launch_per_row(ctx, {this->rows, this->cols}, op);
  }
};

}  // namespace

variant_list variants_under_test() {
  return variant_list()
      .add<backward<plain, bf16>>("softmax_backward", "bf16", lanes_32{})
      .add<backward<plain, float, true>>("softmax_backward", "float with dropout", lanes_64{})
#if !defined(FUSEDOPS_TEST_FEWER_KERNELS)
      .add<backward<plain, f16, true, float>>("softmax_backward", "f16 with dropout and a float y", lanes_32{})
#endif
      .add<backward<logs, float>>("log_softmax_backward", "float", lanes_32{});
}

TEST_CASE("fixed_width") {
  check_fixed_width(variant_list().add<backward<logs, float, false, bf16, bf16, at_fixed_width<1024>>>(
                        "log_softmax_backward", "float to bf16", lanes_64{}),
                    1024);
}

#if !defined(FUSEDOPS_TEST_FEWER_KERNELS)
TEST_CASE("a user's own input and output") {
  check_widths(variant_list().add<backward<plain, f16, false, bf16, f16, as_user_types>>("softmax_backward",
                                                                                         "user types", lanes_32{}),
               {1, 40, 1001, 8192, 40000});
}
#endif

TEST_CASE("inside a user's kernel") {
  check_widths(variant_list()
                   .add<in_kernel<plain, bf16, true>>("device::softmax_backward", "bf16 with dropout", lanes_64{})
                   .add<in_kernel<logs, float, false>>("device::log_softmax_backward", "float", lanes_32{}),
               {1, 33, 256, 1000, 1024, 4099});
}

TEST_CASE("both agree with finite differences, with a mask, a window and a row that sees nothing") {
  const fo::extents shape{6, 7};
  const fo::softmax_options options{0.7F, {3, 1}, 3};
  const fo::dropout_options dropout{0.25F, {3, 4}};
  const expectation factors = dropout_factors(shape, 0.25F, {3, 4});
  random_source random(5);
  numbers x = random.many_between(42, -2, 2);
  const buffer<float> dy(shape, random.many_between(42, -1, 1));
  for (const result_kind kind : {plain, logs}) {
    const auto forward = [&] {
      expectation z(x.size());
      for (std::size_t i = 0; i < z.size(); ++i) z[i] = i % 5 == 0 || i >= 35 ? -HUGE_VAL : x[i] * options.scale;
      return softmax_reference(kind, z, shape, options);
    };
    const buffer<float> y(shape, centers(forward()));
    const buffer<float> dx(shape);
    require_ok(kind == logs ? fo::log_softmax_backward(fo::basic_context<target_32>(), dy.matrix(), y.matrix(),
                                                       dx.matrix(), options)
                            : fo::softmax_backward(fo::basic_context<target_64>(), fo::dropped(dy.matrix(), dropout),
                                                   y.matrix(), dx.matrix(), options));
    check_gradient(dx, x, [&] {
      expectation results = forward();
      for (std::size_t i = 0; i < results.size(); ++i) {
        if (kind == plain) results[i] = results[i] * factors[i];
        if (results[i].value == -HUGE_VAL) results[i] = 0;  // a constant
      }
      return weighted_sum(results, dy.values());
    });
  }
}

TEST_CASE("bad options are refused") {
  const buffer<float> y({6, 8}, {0.125});
  const auto check_refused = [&](const fo::softmax_options& options, float probability, const std::string& mention) {
    check_invalid(fo::softmax_backward(fo::basic_context<target_64>(), fo::dropped(y.matrix(), {probability}),
                                       y.matrix(), y.matrix(), options),
                  "softmax_backward", {mention});
  };
  check_refused({-1}, 0.5F, "scale is -1");
  check_refused({1, fo::causal, 4}, 0.5F, "dy has 6 rows");
  check_refused({}, 1.5F, "probability is 1.5");
  y.expect_unchanged();
}

}  // namespace fusedops_test
