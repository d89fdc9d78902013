// rms_norm and layer_norm.
#include <fusedops/ops/norm/layer_norm.hpp>
#include <fusedops/ops/norm/rms_norm.hpp>

#include "reference.hpp"
#include "support/promises/matrix_op.hpp"
#include "support/user_arguments.hpp"
#include "support/user_kernel.hpp"

namespace fusedops_test {
namespace {

struct forward_types {
  norm kind;
  dtype x, weight, y;
  bool has_residual;
  dtype sum;
};

class forward_problem : public problem {
 public:
  forward_problem(const problem_spec& spec, const forward_types& types)
      : problem(spec),
        kind(types.kind),
        x(input("x", role::matrix, types.x)),
        residual(input("residual", role::matrix, types.sum, types.has_residual)),
        weight(input("weight", role::per_column, types.weight, takes_optional())),
        bias(input("bias", role::per_column, types.weight, kind == norm::layer && takes_optional())),
        sum(types.has_residual ? output_or("sum", types.sum, {&residual, &x}) : x),
        y(output_or("y", types.y, {&x, &residual})),
        mean(output("mean", role::per_row, dtype::f32, kind == norm::layer && takes_optional())),
        rstd(output("rstd", role::per_row, dtype::f32, takes_optional())) {}

  void draw_inputs() override {
    x.assign(draw_norm_rows(random, {rows, cols}));
    draw(residual, -1, 1);
    draw(weight, -2, 2);
    draw(bias, -1, 1);
  }

 protected:
  const norm kind;
  operand &x, &residual, &weight, &bias, &sum, &y, &mean, &rstd;
  const float eps = random.one_in(2) ? 1e-6F : 0.25F;
  const bool zero_centered_weight = random.one_in(3);

  [[nodiscard]] fo::rms_norm_options rms_options() const {
    return {eps, rstd.as_vector<float>(), zero_centered_weight};
  }
  [[nodiscard]] fo::layer_norm_options layer_options() const {
    return {eps, mean.as_vector<float>(), rstd.as_vector<float>(), zero_centered_weight};
  }

  void compare_outputs() const override {
    numbers normalized = x.values();
    if (residual.exists()) {
      for (index_t i = 0; i < x.size(); ++i) {
        normalized[i] = round_to(sum.type, round_to(dtype::f32, x[i] + residual[i]));
      }
      sum.expect(exactly(normalized));
    }
    const norm_results expected =
        norm_reference(normalized, {rows, cols}, {kind, weight.values(), bias.values(), zero_centered_weight}, eps);
    y.expect(expected.y);
    expect_if_exists(mean, expected.mean);
    expect_if_exists(rstd, expected.rstd);
  }
};

/// `Sum` is the type of the residual and the sum, or void.
template <norm Kind, class X, class W, class Y = X, class Sum = void, class Passing = as_views<>>
struct forward : forward_problem {
  static constexpr bool has_residual = !std::is_void_v<Sum>;
  using sum_type = std::conditional_t<has_residual, Sum, X>;

  explicit forward(const problem_spec& spec)
      : forward_problem(spec, {Kind, dtype_of<X>, dtype_of<W>, dtype_of<Y>, has_residual, dtype_of<sum_type>}) {}

  [[nodiscard]] auto source() const {
    if constexpr (has_residual) {
      return fo::add_residual(x.as_matrix<X>(), residual.as_matrix<Sum>(), sum.as_matrix<Sum>());
    } else {
      return Passing::template in<X>(x);
    }
  }

  template <class Context>
  fo::status call(const Context& ctx, environment& /*env*/) const {
    using width = typename Passing::width;
    const auto target = Passing::template out<Y>(y);
    if constexpr (Kind == norm::rms) {
      return fo::rms_norm<width>(ctx, source(), weight.as_vector<W>(), target, rms_options());
    } else {
      return fo::layer_norm<width>(ctx, source(), weight.as_vector<W>(), bias.as_vector<W>(), target, layer_options());
    }
  }
};

struct rms_norm_in_kernel : forward<norm::rms, bf16, bf16, bf16, bf16> {
  using forward::forward;

  struct row_op {
    fo::matrix_view<bf16> x, residual, sum, y;
    fo::vector_view<bf16> weight;
    fo::rms_norm_options options;

    FUSEDOPS_DEVICE void operator()(fo::device::team team, index_t row) const {
      fo::device::rms_norm(team, row, fo::add_residual(x, residual, sum), weight, y, options);
    }
  };

  template <class Context>
  fo::status call(const Context& ctx, environment& /*env*/) const {
    return launch_per_row(ctx, {rows, cols},
                          row_op{x.as_matrix<bf16>(), residual.as_matrix<bf16>(), sum.as_matrix<bf16>(),
                                 y.as_matrix<bf16>(), weight.as_vector<bf16>(), rms_options()});
  }
};

struct layer_norm_in_kernel : forward<norm::layer, float, f16> {
  using forward::forward;

  struct row_op {
    fo::matrix_view<float> x, y;
    fo::vector_view<f16> weight, bias;
    fo::layer_norm_options options;

    FUSEDOPS_DEVICE void operator()(fo::device::team team, index_t row) const {
      fo::device::layer_norm(team, row, x, weight, bias, y, options);
    }
  };

  template <class Context>
  fo::status call(const Context& ctx, environment& /*env*/) const {
    return launch_per_row(ctx, {rows, cols},
                          row_op{x.as_matrix<float>(), y.as_matrix<float>(), weight.as_vector<f16>(),
                                 bias.as_vector<f16>(), layer_options()});
  }
};

}  // namespace

variant_list variants_under_test() {
  return variant_list()
      .add<forward<norm::rms, bf16, bf16, bf16, bf16>>("rms_norm", "bf16 with residual", all_targets{})
      .add<forward<norm::rms, bf16, bf16>>("rms_norm", "bf16")
      .add<forward<norm::rms, f16, f16, f16, float>>("rms_norm", "f16 with a float residual")
      .add<forward<norm::layer, f16, float, f16, f16>>("layer_norm", "f16 with residual and float weights")
      .add<forward<norm::layer, float, float>>("layer_norm", "float")
      .add<forward<norm::layer, bf16, bf16, float>>("layer_norm", "bf16 to float");
}

TEST_CASE("fixed_width") {
  check_fixed_width(
      variant_list().add<forward<norm::rms, bf16, bf16, bf16, void, at_fixed_width<4096>>>("rms_norm", "bf16"), 4096);
  check_fixed_width(
      variant_list().add<forward<norm::layer, float, float, float, void, at_fixed_width<77>>>("layer_norm", "float"),
      77);
}

TEST_CASE("a user's own input and output") {
  check_widths(
      variant_list().add<forward<norm::layer, f16, f16, bf16, void, as_user_types>>("layer_norm", "user types"),
      {1, 40, 1001, 8192, 40000});
}

TEST_CASE("inside a user's kernel") {
  check_widths(variant_list()
                   .add<rms_norm_in_kernel>("device::rms_norm", "bf16 with residual")
                   .add<layer_norm_in_kernel>("device::layer_norm", "float"),
               {1, 33, 256, 1000, 1024, 4099});
}

TEST_CASE("the message for a short weight") {
  const buffer<bf16> x({2, 4096}, {1});
  const buffer<bf16> weight({1, 4095}, {1});
  const buffer<bf16> y({2, 4096});
  const fo::status result = fo::rms_norm(fo::context(), x.matrix(), weight.vector(), y.matrix(), {1e-6F});
  CHECK(std::string(result.message()) == "rms_norm: weight has 4095 elements, x has 4096 columns");
  y.expect_unchanged();
}

TEST_CASE("an eps that is negative or not finite is refused") {
  const buffer<float> x({2, 8}, {1});
  for (const float eps : {-1.0F, NAN, HUGE_VALF}) {
    check_invalid(fo::layer_norm(fo::context(), x.matrix(), fo::none, fo::none, x.matrix(), {eps}), "layer_norm",
                  {text("eps is %g", eps)});
  }
  x.expect_unchanged();
}

TEST_CASE("ones with a weight of two, with each pointer in turn moved by one element") {
  for (int moved = 0; moved < 3; ++moved) {
    const buffer<bf16> x({2, 1024}, {1}, {moved == 0 ? 1 : 0});
    const buffer<bf16> weight({1, 1024}, {2}, {moved == 1 ? 1 : 0});
    const buffer<bf16> y({2, 1024}, {}, {moved == 2 ? 1 : 0});
    require_ok(fo::rms_norm(fo::context(), x.matrix(), weight.vector(), y.matrix()));
    y.expect_near({2}, 0);
  }
}

TEST_CASE("the default eps is PyTorch's") {
  const buffer<bf16> zeros({1, 8}, {0});
  const buffer<float> y({1, 8});
  const buffer<float> rstd({1, 1});
  fo::layer_norm_options layer_options;
  layer_options.rstd = rstd.vector();
  require_ok(fo::layer_norm(fo::context(), zeros.matrix(), fo::none, fo::none, y.matrix(), layer_options));
  rstd.expect({1 / square_root(1e-5)});
  fo::rms_norm_options rms_options;
  rms_options.rstd = rstd.vector();
  require_ok(fo::rms_norm(fo::context(), zeros.matrix(), fo::none, zeros.matrix(), rms_options));
  rstd.expect({1 / square_root(FLT_EPSILON)});
}

TEST_CASE("layer_norm keeps the variance of a row that is far from zero") {
  for (const index_t cols : {2, 1024, 1026}) {
    const buffer<float> x({2, cols}, {4095, 4097});
    require_ok(fo::layer_norm(fo::context(), x.matrix(), fo::none, fo::none, x.matrix(), {0}));
    x.expect_near({-1, 1}, 4 * approximation);
  }
}

TEST_CASE("layer_norm of a constant row is the bias") {
  for (const index_t cols : {1, 3, 7, 768, 1000, 4099}) {
    // Sums of all but the first of these values are rounded.
    for (const double value : {1000.0, 100.1, 12345.678, 1000000.1}) {
      const buffer<float> x({2, cols}, {value});
      const buffer<float> bias({1, cols}, {0.5});
      require_ok(fo::layer_norm(fo::context(), x.matrix(), fo::none, bias.vector(), x.matrix()));
      x.expect_near({0.5}, 0);
    }
  }
}

namespace {

struct norm_without_weight {
  fo::matrix_view<float> x;

  FUSEDOPS_DEVICE void operator()(fo::device::team team, index_t row) const {
    fo::device::rms_norm(team, row, x, fo::none, x, {.eps = 0});
  }
};

}  // namespace

TEST_CASE("a kernel can leave out the weight, and make a team for each row") {
  numbers rows(1024, 1);
  rows.resize(2048, 100);
  const buffer<float> x({2, 1024}, rows);
  require_ok(launch_per_row(fo::context(), {2, 1024}, norm_without_weight{x.matrix()}));
  x.expect_near({1}, 2 * approximation);
}

namespace {

void check_rows_of_one_and_three(index_t rows) {
  const repeating_buffer<float> x(2 * rows, {1, 3});
  const repeating_buffer<float> y(2 * rows);
  require_ok(fo::layer_norm(fo::context(), x.matrix(2), fo::none, fo::none, y.matrix(2), {0}));
  y.expect({-1, 1}, 4 * approximation);
}

}  // namespace

TEST_CASE("layer_norm on 65536 rows of [1, 3]") { check_rows_of_one_and_three(65536); }

TEST_SUITE("huge") {
  TEST_CASE("layer_norm on 2^23 + 1 rows of [1, 3]") { check_rows_of_one_and_three((index_t{1} << 23) + 1); }

  TEST_CASE("rms_norm on ones of [524289, 4096], and on the same elements as one row") {
    if_memory_allows([] {
      const index_t count = index_t{524289} * 4096;
      const repeating_buffer<bf16> x(count, {1});
      for (const index_t cols : {index_t{4096}, count}) {
        const repeating_buffer<bf16> y(count);
        require_ok(fo::rms_norm(fo::context(), x.matrix(cols), fo::none, y.matrix(cols)));
        y.expect({1}, 0);
      }
    });
  }

#if !defined(FUSEDOPS_HOST)
  TEST_CASE("layer_norm on a row of more than 2^31 columns") {
    if_memory_allows([] {
      const index_t cols = (index_t{1} << 31) + 2;
      const repeating_buffer<bf16> x(cols, {-1, 1});
      const repeating_buffer<float> y(cols);
      require_ok(fo::layer_norm(fo::context(), x.matrix(cols), fo::none, fo::none, y.matrix(cols), {0}));
      y.expect({-1, 1}, 8 * approximation);
    });
  }
#endif
}

}  // namespace fusedops_test
