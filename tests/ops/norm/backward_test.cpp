// rms_norm_backward and layer_norm_backward.
#include <fusedops/ops/norm/layer_norm.hpp>
#include <fusedops/ops/norm/rms_norm.hpp>

#include "reference.hpp"
#include "support/finite_differences.hpp"
#include "support/promises/matrix_op.hpp"
#include "support/user_arguments.hpp"

namespace fusedops_test {
namespace {

enum class saved : std::uint8_t { input, output };

constexpr double eps = 1e-3;

struct backward_types {
  norm kind;
  saved kept;
  dtype values, weight, dweight;
  bool has_dsum;
  dtype dsum;  ///< and dx
};

class backward_problem : public problem {
 public:
  backward_problem(const problem_spec& spec, const backward_types& types)
      : problem(spec),
        kind(types.kind),
        is_from_output(types.kept == saved::output),
        dy(input("dy", role::matrix, types.values)),
        dsum(input("dsum", role::matrix, types.dsum, types.has_dsum)),
        kept(input(is_from_output ? "y" : "x", role::matrix, types.values)),
        weight(input("weight", role::per_column, types.weight, takes_optional())),
        bias(input("bias", role::per_column, types.weight, kind == norm::layer && is_from_output && takes_optional())),
        mean(input("mean", role::per_row, dtype::f32, kind == norm::layer && !is_from_output)),
        rstd(input("rstd", role::per_row, dtype::f32)),
        dx(output_or("dx", types.dsum, {&dy, &dsum, &kept})),
        dweight(output("dweight", role::per_column, types.dweight, takes_optional())),
        dbias(output("dbias", role::per_column, types.dweight, kind == norm::layer && takes_optional())) {}

  void draw_inputs() override {
    draw(dy, -1, 1);
    draw(dsum, -1, 1);
    draw(bias, -1, 1);
    // Away from zero, with or without the added 1, because rebuilding from the output divides by it.
    numbers weights = random.many_between(weight.size(), 0.5, 1.5);
    for (double& each : weights) each = random.one_in(4) ? -1 - each : each;
    weight.assign(weights);
    if (options.accumulate) {
      draw(dweight, -4, 4);
      draw(dbias, -4, 4);
    }

    x_ = draw_norm_rows(random, {rows, cols});
    for (double& each : x_) each = round_to(kept.type, each);
    const norm_results forward = norm_reference(x_, {rows, cols}, parameters(), eps);
    kept.assign(is_from_output ? centers(forward.y) : x_);
    mean.assign(centers(forward.mean));
    rstd.assign(centers(forward.rstd));
  }

  void compare_with_finite_differences() const {
    numbers x = x_;
    norm_parameters point = parameters();
    point.bias.resize(cols);
    const auto objective = [&] {
      const double through_norm = weighted_sum(norm_reference(x, {rows, cols}, point, eps).y, dy.values());
      return through_norm + (dsum.exists() ? weighted_sum(exactly(x), dsum.values()) : 0);
    };
    check_gradient(dx, x, objective);
    check_gradient(dweight, point.weight, objective);
    if (dbias.exists()) check_gradient(dbias, point.bias, objective);
  }

  void zero_weight_gradients() {
    dweight.assign({0});
    dbias.assign({0});
  }

 protected:
  const norm kind;
  const bool is_from_output;
  operand &dy, &dsum, &kept, &weight, &bias, &mean, &rstd, &dx, &dweight, &dbias;
  const fo::norm_backward_options options{random.one_in(3), random.one_in(3)};

  void compare_outputs() const override {
    const norm_parameters affine = parameters();
    expectation dxs;
    dxs.reserve(dy.size());
    std::vector<bounded_sum> dweights = starting_sums(dweight);
    std::vector<bounded_sum> dbiases = starting_sums(dbias);
    expectation normalized(cols);
    for (index_t row = 0; row < rows; ++row) {
      const index_t first = row * cols;
      bounded_sum scaled;
      bounded_sum projected;
      for (index_t col = 0; col < cols; ++col) {
        const bounded value = kept[first + col];
        normalized[col] = is_from_output ? (value - affine.shift(col)) / affine.scale(col)
                                         : (value - (mean.exists() ? mean[row] : 0)) * rstd[row];
        scaled += dy[first + col] * affine.scale(col);
        projected += dy[first + col] * affine.scale(col) * normalized[col];
        dweights[col] += dy[first + col] * normalized[col];
        dbiases[col] += dy[first + col];
      }
      const bounded along_ones = kind == norm::layer ? scaled.mean() : 0;
      const bounded along_row = projected.mean();
      for (index_t col = 0; col < cols; ++col) {
        const bounded rest = dy[first + col] * affine.scale(col) - along_ones - normalized[col] * along_row;
        dxs.push_back(rest * rstd[row] + (dsum.exists() ? dsum[first + col] : 0));
      }
    }
    dx.expect(dxs);
    expect_if_exists(dweight, totals(dweights));
    expect_if_exists(dbias, totals(dbiases));
  }

 private:
  [[nodiscard]] norm_parameters parameters() const {
    return {kind, weight.values(), bias.values(), options.zero_centered_weight};
  }

  [[nodiscard]] std::vector<bounded_sum> starting_sums(const operand& gradient) const {
    std::vector<bounded_sum> sums(cols);
    for (index_t col = 0; options.accumulate && col < gradient.size(); ++col) sums[col] += gradient[col];
    return sums;
  }

  numbers x_;
};

/// `DSum` is the type of the residual gradient and of dx, or void.
template <norm Kind, saved Kept, class T, class W, class DW = W, class DSum = void, class Passing = as_views<>>
struct backward : backward_problem {
  static constexpr bool has_dsum = !std::is_void_v<DSum>;
  using dx_type = std::conditional_t<has_dsum, DSum, T>;

  explicit backward(const problem_spec& spec)
      : backward_problem(spec, {Kind, Kept, dtype_of<T>, dtype_of<W>, dtype_of<DW>, has_dsum, dtype_of<dx_type>}) {}

  [[nodiscard]] auto gradient() const {
    if constexpr (has_dsum) {
      return fo::with_residual_grad(dy.as_matrix<T>(), dsum.as_matrix<DSum>());
    } else {
      return dy.as_matrix<T>();
    }
  }

  [[nodiscard]] auto source() const {
    if constexpr (Kept == saved::input) {
      return kept.as_matrix<T>();
    } else if constexpr (Kind == norm::rms) {
      return fo::from_output(kept.as_matrix<T>());
    } else {
      return fo::from_output(kept.as_matrix<T>(), bias.as_vector<W>());
    }
  }

  template <class Context>
  fo::status call(Context& ctx, environment& env) const {
    const auto run_with = [&](const auto&... rest) {
      using width = typename Passing::width;
      if constexpr (Kind == norm::rms) {
        env.lend_workspace(ctx, fo::rms_norm_backward_workspace_bytes(ctx, gradient(), source(), rest..., options));
        return fo::rms_norm_backward<width>(ctx, gradient(), source(), rest..., options);
      } else {
        env.lend_workspace(ctx, fo::layer_norm_backward_workspace_bytes(ctx, gradient(), source(), rest..., options));
        return fo::layer_norm_backward<width>(ctx, gradient(), source(), rest..., options);
      }
    };
    const auto target = Passing::template out<dx_type>(dx);
    if constexpr (Kind == norm::rms) {
      return run_with(weight.as_vector<W>(), rstd.as_vector<float>(), target, dweight.as_vector<DW>());
    } else {
      return run_with(weight.as_vector<W>(), mean.as_vector<float>(), rstd.as_vector<float>(), target,
                      dweight.as_vector<DW>(), dbias.as_vector<DW>());
    }
  }
};

constexpr const char* rms = "rms_norm_backward";
constexpr const char* layer = "layer_norm_backward";
using rms_bf16_with_dsum = backward<norm::rms, saved::input, bf16, bf16, float, bf16>;
using rms_float_from_output = backward<norm::rms, saved::output, float, float, float, float>;
using layer_float = backward<norm::layer, saved::input, float, float>;

}  // namespace

variant_list variants_under_test() {
  return variant_list()
      .add<rms_bf16_with_dsum>(rms, "bf16 with residual gradient and float dweight")
      .add<backward<norm::rms, saved::input, bf16, bf16>>(rms, "bf16")
      .add<rms_float_from_output>(rms, "float from output with residual gradient")
      .add<backward<norm::layer, saved::input, bf16, float>>(layer, "bf16 with float weights", all_targets{})
      .add<layer_float>(layer, "float")
      .add<backward<norm::layer, saved::output, f16, f16, f16, float>>(layer,
                                                                       "f16 from output, float residual gradient");
}

TEST_CASE("gradients match finite differences") {
  for (const variant& each : variant_list().add<rms_float_from_output>(rms, "float").add<layer_float>(layer, "float")) {
    for (std::uint64_t seed = 0; seed < 4; ++seed) {
      each.with({3, 19, usage::plain, arrangement::dense, seed}, [](problem& made) {
        auto& gradients = static_cast<backward_problem&>(made);
        gradients.zero_weight_gradients();
        gradients.run_and_verify();
        gradients.compare_with_finite_differences();
      });
    }
  }
}

TEST_CASE("fixed_width") {
  check_fixed_width(
      variant_list().add<backward<norm::rms, saved::input, bf16, bf16, bf16, void, at_fixed_width<768>>>(rms, "bf16"),
      768);
}

TEST_CASE("a user's own output") {
  check_widths(
      variant_list().add<backward<norm::rms, saved::input, f16, f16, f16, void, as_user_types>>(rms, "user type"),
      {1, 40, 1001, 8192, 40000});
}

TEST_CASE("a gradient with a wider row stride than x") {
  const buffer<bf16> x({2, 2}, {2});
  const buffer<bf16> weight({1, 2}, {1});
  const buffer<float> rstd({1, 2}, {0.5});
  const buffer<bf16> dy({2, 2}, {1, 0}, {0, 5});
  const buffer<bf16> dx({2, 2});
  require_ok(fo::rms_norm_backward(fo::context(), dy.matrix(), x.matrix(), weight.vector(), rstd.vector(), dx.matrix(),
                                   fo::none));
  dx.expect_near({0.25, -0.25}, 0);
}

TEST_CASE("the residual gradient is added to dx, and dy is left alone") {
  const buffer<bf16> sum({1, 2}, {1});
  const buffer<float> rstd({1, 1}, {1});
  const buffer<bf16> dy({1, 2}, {1, 0});
  const buffer<bf16> dsum({1, 2}, {10});
  const buffer<bf16> dx({1, 2});
  require_ok(fo::rms_norm_backward(fo::context(), fo::with_residual_grad(dy.matrix(), dsum.matrix()), sum.matrix(),
                                   fo::none, rstd.vector(), dx.matrix(), fo::none));
  dx.expect_near({10.5, 9.5}, 0);
  dy.expect_unchanged();
}

TEST_CASE("from_output takes zero where the weight is zero, and refuses a bias for rms_norm") {
  const buffer<float> y({1, 2}, {0, 1});
  const buffer<float> weight({1, 2}, {0, 1});
  const buffer<float> rstd({1, 1}, {1});
  const buffer<float> dy({1, 2}, {1});
  const buffer<float> dx({1, 2});
  const auto run = [&](fo::vector_view<float> bias) {
    return fo::rms_norm_backward(fo::context(), fo::with_residual_grad(dy.matrix(), dy.matrix()),
                                 fo::from_output(y.matrix(), bias), weight.vector(), rstd.vector(), dx.matrix(),
                                 fo::none);
  };
  check_invalid(run(weight.vector()), rms, {"bias"});
  dx.expect_unchanged();
  require_ok(run(fo::none));
  dx.expect_near({1, 1.5}, 2 * approximation);
}

#if defined(FUSEDOPS_HOST)
TEST_CASE("fixed_width on short rows whose tensors barely fit the shared memory") {
  const buffer<bf16> ones({3, 256}, {1});
  const buffer<float> weight({1, 256}, {1});
  const buffer<float> bias({1, 256}, {0});
  const buffer<float> rstd({1, 3}, {1});
  const buffer<bf16> dx({3, 256});
  require_ok(fo::layer_norm_backward<fo::fixed_width<256>>(
      fo::basic_context<fo::arch::host<fo::arch::sm89>>(), ones.matrix(), fo::from_output(ones.matrix(), bias.vector()),
      weight.vector(), fo::none, rstd.vector(), dx.matrix(), fo::none, fo::none));
  dx.expect_near({-1}, 0);
}
#else
TEST_SUITE("huge") {
  TEST_CASE("a row of more than 2^31 columns") {
    if_memory_allows([] {
      const index_t cols = (index_t{1} << 31) + 8;
      const repeating_buffer<bf16> x(cols, {2});
      const repeating_buffer<bf16> dy(cols, {1, 0});
      const repeating_buffer<bf16> dweight(cols);
      const buffer<float> rstd({1, 1}, {0.5});
      fo::context ctx;
      const device_memory workspace(static_cast<index_t>(fo::rms_norm_backward_workspace_bytes(
          ctx, dy.matrix(cols), x.matrix(cols), fo::none, rstd.vector(), dy.matrix(cols), dweight.vector())));
      ctx.set_workspace(workspace.data(), workspace.bytes());
      require_ok(fo::rms_norm_backward(ctx, dy.matrix(cols), x.matrix(cols), fo::none, rstd.vector(), dy.matrix(cols),
                                       dweight.vector()));
      dy.expect({0.25, -0.25}, 0);
      dweight.expect({1, 0}, 0);
    });
  }
}
#endif

}  // namespace fusedops_test
