// The norms, forward, backward and inside a kernel, into quantized outputs.
#include <fusedops/ops/norm/layer_norm.hpp>
#include <fusedops/ops/norm/rms_norm.hpp>

#include "reference.hpp"
#include "support/fused_outputs.hpp"
#include "support/promises/fusion.hpp"
#include "support/user_kernel.hpp"

namespace fusedops_test {
namespace {

constexpr float eps = 1e-3F;

/// `residual` is dsum in a backward pass.
class fused_norm_problem : public problem {
 public:
  fused_norm_problem(const problem_spec& spec, norm which, bool is_backward, dtype type, bool has_residual,
                     const output_plan& plan)
      : problem(spec),
        kind(which),
        x(input("x", role::matrix, type)),
        dy(input("dy", role::matrix, type, is_backward)),
        residual(input("residual", role::matrix, type, has_residual)),
        weight(input("weight", role::per_column, type, takes_optional())),
        bias(input("bias", role::per_column, type, kind == norm::layer && !is_backward && takes_optional())),
        mean(input("mean", role::per_row, dtype::f32, kind == norm::layer && is_backward)),
        rstd(is_backward ? input("rstd", role::per_row, dtype::f32) : output("rstd", role::per_row, dtype::f32)),
        sum(has_residual && !is_backward ? output_or("sum", type, {&residual, &x}) : x),
        plain(output("plain", role::matrix, plan.plain.value_or(type), plan.plain.has_value())),
        dweight(output("dweight", role::per_column, dtype::f32, is_backward && takes_optional())),
        result(is_backward ? "dx" : "y", plan, {rows, cols}, spec, random) {
    adopt(result.operands());
  }

  void draw_inputs() override {
    x.assign(draw_norm_rows(random, {rows, cols}));
    for (operand* each : {&dy, &residual, &bias}) draw(*each, -1, 1);
    draw(weight, -2, 2);
    add_outliers(dy.exists() ? dy : x, random);
    if (!dy.exists()) return;
    const norm_results forward = norm_reference(x.values(), {rows, cols}, parameters(), eps);
    mean.assign(centers(forward.mean));
    rstd.assign(centers(forward.rstd));
  }

 protected:
  const norm kind;
  operand &x, &dy, &residual, &weight, &bias, &mean, &rstd, &sum, &plain, &dweight;
  fused_output result;

  void compare_outputs() const override { dy.exists() ? compare_backward() : compare_forward(); }

 private:
  [[nodiscard]] norm_parameters parameters() const { return {kind, weight.values(), bias.values(), false}; }

  void compare_forward() const {
    numbers normalized = x.values();
    if (residual.exists()) {
      for (index_t i = 0; i < x.size(); ++i) normalized[i] = round_to(x.type, round_to(dtype::f32, x[i] + residual[i]));
      sum.expect(exactly(normalized));
    }
    const norm_results expected = norm_reference(normalized, {rows, cols}, parameters(), eps);
    result.expect(plain, expected.y);
    rstd.expect(expected.rstd);
  }

  void compare_backward() const {
    const norm_parameters affine = parameters();
    expectation dx;
    std::vector<bounded_sum> dweights(cols);
    for (index_t row = 0; row < rows; ++row) {
      const index_t first = row * cols;
      const auto normalized = [&](index_t col) {
        return (bounded(x[first + col]) - (mean.exists() ? mean[row] : 0)) * rstd[row];
      };
      const auto scaled = [&](index_t col) { return dy[first + col] * affine.scale(col); };
      bounded_sum total;
      bounded_sum projected;
      for (index_t col = 0; col < cols; ++col) {
        total += scaled(col);
        projected += scaled(col) * normalized(col);
        dweights[col] += dy[first + col] * normalized(col);
      }
      const bounded along_ones = kind == norm::layer ? total.mean() : 0;
      const bounded along_row = projected.mean();
      for (index_t col = 0; col < cols; ++col) {
        const bounded rest = scaled(col) - along_ones - normalized(col) * along_row;
        dx.push_back(rest * rstd[row] + (residual.exists() ? residual[first + col] : 0));
      }
    }
    result.expect(plain, dx);
    expect_if_exists(dweight, totals(dweights));
  }
};

enum class stream : std::uint8_t { none, residual };
enum class caller : std::uint8_t { host, kernel };

template <norm Kind, class X, class T, class Y>
struct row_op {
  X x;
  fo::vector_view<T> weight, bias;
  Y y;
  fo::vector_view<float> rstd;

  FUSEDOPS_DEVICE void operator()(fo::device::team team, index_t row) const {
    if constexpr (Kind == norm::rms) {
      fo::device::rms_norm(team, row, x, weight, y, {eps, rstd});
    } else {
      fo::device::layer_norm(team, row, x, weight, bias, y, {eps, {}, rstd});
    }
  }
};

template <norm Kind, class T, stream Stream, class Output, caller Caller = caller::host>
struct forward : fused_norm_problem {
  explicit forward(const problem_spec& spec)
      : fused_norm_problem(spec, Kind, false, dtype_of<T>, Stream == stream::residual, Output::plan()) {}

  [[nodiscard]] auto source() const {
    if constexpr (Stream == stream::residual) {
      return fo::add_residual(x.as_matrix<T>(), residual.as_matrix<T>(), sum.as_matrix<T>());
    } else {
      return x.as_matrix<T>();
    }
  }

  template <class Context>
  fo::status call(const Context& ctx, environment& /*env*/) const {
    auto y = Output::argument(plain, result);
    const auto weights = weight.as_vector<T>();
    const auto saved = rstd.as_vector<float>();
    if constexpr (Caller == caller::kernel) {
      using op = row_op<Kind, decltype(source()), T, decltype(y)>;
      return launch_per_row(ctx, {rows, cols}, op{source(), weights, bias.as_vector<T>(), y, saved});
    } else if constexpr (Kind == norm::rms) {
      return fo::rms_norm(ctx, source(), weights, y, {eps, saved});
    } else {
      return fo::layer_norm(ctx, source(), weights, bias.as_vector<T>(), y, {eps, {}, saved});
    }
  }
};

template <norm Kind, class T, stream Stream, class Output>
struct backward : fused_norm_problem {
  explicit backward(const problem_spec& spec)
      : fused_norm_problem(spec, Kind, true, dtype_of<T>, Stream == stream::residual, Output::plan()) {}

  [[nodiscard]] auto gradient() const {
    if constexpr (Stream == stream::residual) {
      return fo::with_residual_grad(dy.as_matrix<T>(), residual.as_matrix<T>());
    } else {
      return dy.as_matrix<T>();
    }
  }

  template <class Context>
  fo::status call(Context& ctx, environment& env) const {
    const auto run_with = [&](const auto&... rest) {
      if constexpr (Kind == norm::rms) {
        env.lend_workspace(ctx, fo::rms_norm_backward_workspace_bytes(ctx, gradient(), x.as_matrix<T>(), rest...));
        return fo::rms_norm_backward(ctx, gradient(), x.as_matrix<T>(), rest...);
      } else {
        env.lend_workspace(ctx, fo::layer_norm_backward_workspace_bytes(ctx, gradient(), x.as_matrix<T>(), rest...));
        return fo::layer_norm_backward(ctx, gradient(), x.as_matrix<T>(), rest...);
      }
    };
    const auto dx = Output::argument(plain, result);
    if constexpr (Kind == norm::rms) {
      return run_with(weight.as_vector<T>(), rstd.as_vector<float>(), dx, dweight.as_vector<float>());
    } else {
      return run_with(weight.as_vector<T>(), mean.as_vector<float>(), rstd.as_vector<float>(), dx,
                      dweight.as_vector<float>(), fo::none);
    }
  }
};

using fo::e2m1;
using fo::e4m3;
using fo::e5m2;
using strip = fo::block_scaled<1, 128>;
using mx = fo::mx_scaled<1, 32>;
using nvfp4 = fo::nvfp4_scaled<1, 16>;
using delayed = codes<fo::e4m3_fnuz, fo::delayed_scaled>;
using by_row = codes<e4m3, fo::row_scaled>;

}  // namespace

variant_list variants_under_test() {
  // Under AddressSanitizer a form costs several times as much, so that build has one for each skeleton.
  return variant_list()
#if !defined(FUSEDOPS_TEST_FEWER_KERNELS)
      .add<forward<norm::rms, bf16, stream::residual, into<float, codes<e4m3, strip>>>>("rms_norm", "1x128", lanes_32{})
      .add<forward<norm::rms, f16, stream::none, into<float, codes<e2m1, nvfp4, amax_known | by_chance>>>>(
          "rms_norm", "stochastic NVFP4", lanes_32{})
      .add<forward<norm::layer, float, stream::none, into<float, codes<e2m1, mx>, delayed>>>(
          "layer_norm", "MXFP4 and delayed", lanes_64{})
      .add<forward<norm::layer, f16, stream::residual, and_amax<into<float, by_row>>>>("layer_norm", "rows", lanes_32{})
      .add<forward<norm::layer, float, stream::none, into<void, codes<e4m3, strip>>>>("layer_norm", "1x128 alone",
                                                                                      lanes_32{})
      .add<forward<norm::rms, bf16, stream::residual, into<void, codes<e4m3, strip>, delayed>, caller::kernel>>(
          "device::rms_norm", "1x128 and delayed, alone", lanes_64{})
      .add<forward<norm::layer, float, stream::none, into<float, by_row, codes<e5m2, mx>>, caller::kernel>>(
          "device::layer_norm", "rows and MXFP8", lanes_32{})
      .add<backward<norm::rms, float, stream::none, into<float, codes<fo::e5m2_fnuz, fo::row_scaled>>>>(
          "rms_norm_backward", "rows", lanes_64{})
      .add<backward<norm::layer, bf16, stream::none, into<float, codes<e2m1, mx, by_chance>>>>(
          "layer_norm_backward", "stochastic MXFP4", lanes_64{})
      .add<backward<norm::layer, f16, stream::residual,
                    and_amax<into<void, codes<e5m2, fo::tensor_scaled, amax_known>>>>>("layer_norm_backward",
                                                                                       "known amax, alone", lanes_32{})
#endif
      .add<forward<norm::rms, bf16, stream::residual, into<void, by_row>>>("rms_norm", "rows alone", lanes_64{})
      .add<backward<norm::rms, bf16, stream::residual, into<bf16, codes<e5m2, strip>>>>("rms_norm_backward",
                                                                                        "bf16 and 1x128", lanes_32{});
}

}  // namespace fusedops_test
