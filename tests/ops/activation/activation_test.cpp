// activate, gated, swiglu and their backward passes, into plain matrices.
#include "activation_problem.hpp"
#include "support/promises/matrix_op.hpp"

namespace fusedops_test {
namespace {

template <class Function, gating Gate, unsigned Features, class X, class Up = X, class Result = X, class Bias = X,
          class Passing = as_views<>>
struct activation : activation_call<Function, Gate, Features, X, Up, Bias, Passing> {
  explicit activation(const problem_spec& spec)
      : activation::activation_call((Features & bias_grad) != 0 ? with_few_tiles(spec) : spec, dtype_of<Result>, true) {
  }

  template <class Context>
  fo::status call(Context& ctx, environment& env) const {
    return this->call_into(ctx, env, Passing::template out<Result>(this->result),
                           Passing::template out<Result>(this->dup));
  }
};

template <unsigned Features, class X, class Up = X, class Result = X, class Passing = as_views<>>
using swiglu = activation<by_swiglu, gating::separate, Features, X, Up, Result, X, Passing>;

/// A user's function for the forward pass needs no slope.
struct leaky_relu {
  float leak = 0.125F;
  [[nodiscard]] FUSEDOPS_DEVICE float value(float x) const { return x > 0 ? x : leak * x; }
};

function_reference reference_of(leaky_relu f) {
  return {[=](double x) { return sloped{x > 0 ? x : f.leak * x, NAN}; }};
}

/// Nothing about it is zero at zero, so lanes past the end of a row must be kept out of the sums.
struct shifted_squares {
  float shift = 0.5F;
  [[nodiscard]] FUSEDOPS_DEVICE float value(float x) const { return (x + shift) * (x + shift); }
  [[nodiscard]] FUSEDOPS_DEVICE float slope(float x) const { return 2 * (x + shift); }
  [[nodiscard]] FUSEDOPS_DEVICE float up_value(float up) const { return up * up - shift; }
  [[nodiscard]] FUSEDOPS_DEVICE static float up_slope(float up) { return 2 * up; }
};

function_reference reference_of(shifted_squares f) {
  const auto of_x = [=](bounded x) { return sloped{(x + f.shift) * (x + f.shift), 2 * (x + f.shift)}; };
  return {of_x, [=](bounded up) { return sloped{up * up - f.shift, 2 * up.value}; }};
}

constexpr unsigned all_gradients = backward | biased | bias_grad | row_scale_grad;
using plain_gradients = activation<act::gelu_tanh, gating::none, all_gradients, float>;
using separate_gradients = activation<act::sigmoid, gating::separate, all_gradients, float>;
using packed_gradients = activation<shifted_squares, gating::packed, all_gradients, float>;

expectation swiglu_reference(const tensor& gate, const tensor& up) {
  const activation_reference reference{fusedops_test::reference_of(act::silu{}), gating::separate, {up.rows, up.cols}};
  return reference.forward({gate.values(), up.values(), {}, {}, {}});
}

}  // namespace

variant_list variants_under_test() {
  // Under AddressSanitizer a form costs several times as much, so that build has only three.
  return variant_list()
#if !defined(FUSEDOPS_TEST_FEWER_KERNELS)
      .add<activation<act::gelu, gating::none, biased, bf16>>("activate", "bf16 gelu with bias", lanes_32{})
      .add<activation<act::gelu, gating::none, backward | biased | bias_grad, bf16, bf16, bf16, float>>(
          "activate_backward", "bf16 gelu with a float bias and its gradient", lanes_32{})
      .add<plain_gradients>("activate_backward", "float gelu_tanh with all gradients", lanes_64{})
      .add<activation<act::squared_relu, gating::none, backward | row_scale_grad, f16>>(
          "activate_backward", "f16 squared_relu with the row scale's gradient", lanes_32{})
      .add<activation<act::quick_gelu, gating::packed, biased, bf16>>("gated", "packed bf16 with bias", lanes_32{})
      .add<activation<act::clamped_silu, gating::separate, biased, f16>>("gated", "clamped f16 with biases", lanes_64{})
      .add<activation<act::clamped_silu, gating::packed, all_gradients, bf16>>(
          "gated_backward", "packed clamped bf16 with all gradients", lanes_32{})
      .add<separate_gradients>("gated_backward", "float sigmoid with all gradients", lanes_64{})
      .add<swiglu<forward, bf16>>("swiglu", "bf16", lanes_32{})
      .add<swiglu<forward, float, f16, f16>>("swiglu", "float gate, else f16", lanes_64{})
      .add<swiglu<backward, float>>("swiglu_backward", "float", lanes_32{})
      .add<swiglu<backward, f16, f16, float>>("swiglu_backward", "f16 to float", lanes_32{})
#endif
      .add<activation<leaky_relu, gating::none, forward, float, float, f16>>("activate", "a user's, to f16", lanes_64{})
      .add<packed_gradients>("gated_backward", "a user's, packed, with all gradients", lanes_64{})
      .add<swiglu<backward, bf16>>("swiglu_backward", "bf16", lanes_64{});
}

TEST_CASE("gradients match finite differences") {
  for (const variant& each : variants_under_test()) {
    each.with({3, 11}, [](problem& made) {
      auto& call = static_cast<activation_problem&>(made);
      if (call.has_float_gradients()) call.check_against_finite_differences();
    });
  }
}

TEST_CASE("fixed_width") {
  check_fixed_width(
      variant_list().add<swiglu<forward, bf16, bf16, bf16, at_fixed_width<1024>>>("swiglu", "bf16", lanes_64{}), 1024);
  check_fixed_width(
      variant_list().add<swiglu<backward, f16, f16, f16, at_fixed_width<77>>>("swiglu_backward", "f16", lanes_32{}),
      77);
}

TEST_CASE("a user's own inputs and outputs") {
  check_widths(variant_list().add<swiglu<backward | biased | bias_grad, bf16, bf16, float, as_user_types>>(
                   "swiglu_backward", "user types", lanes_32{}),
               {1, 40, 1001, 4096});
}

TEST_CASE("the sum with a bias is not rounded, and neither are the terms of its gradient") {
  // 1 + 2^-10 is no bf16, and 1024 of them make 1025.
  const buffer<bf16> ones({1024, 1}, {1});
  const buffer<float> bias({1, 1}, {0x1p-10});
  const buffer<bf16> dx({1024, 1});
  const buffer<float> dbias({1, 1});
  const auto run = [&](const auto&... arguments) {
    environment env;
    fo::context ctx;
    env.lend_workspace(ctx, fo::activate_backward_workspace_bytes(ctx, arguments...));
    require_ok(fo::activate_backward(ctx, arguments...));
  };
  run(act::squared_relu{}, ones.matrix(), fo::add_bias(ones.matrix(), bias.vector()),
      fo::with_bias_grad(dx.matrix(), dbias.vector()));
  dx.expect_near({2}, 0);
  dbias.expect_near({2 * 1025}, 0);
}

TEST_CASE("gate and up as the halves of one matrix, with the gradient in place") {
  random_source random(1);
  for (const index_t cols : {1, 5, 8, 100, 1024, 4099}) {
    INFO("columns: ", cols);
    const activation_reference reference{reference_of(act::silu{}), gating::packed, {5, cols}};
    const buffer<bf16> x({5, 2 * cols}, random.many_between(10 * cols, -8, 8));
    const buffer<bf16> dy({5, cols}, random.many_between(5 * cols, -1, 1));
    const buffer<bf16> y({5, cols});
    const activation_point point{x.values(), {}, {}, {}, {}};
    require_ok(fo::swiglu(fo::context(), x.matrix(), y.matrix()));
    y.expect(reference.forward(point));
    require_ok(fo::swiglu_backward(fo::context(), dy.matrix(), x.matrix(), x.matrix()));
    x.expect(reference.backward(point, dy.values()).dx);
  }
}

TEST_CASE("a matrix that does not split into halves is refused") {
  const buffer<bf16> odd({2, 7}, {1});
  const buffer<bf16> even({2, 6}, {1});
  const buffer<bf16> half({2, 3}, {1});
  const fo::context ctx;
  check_invalid(fo::swiglu(ctx, odd.matrix(), half.matrix()), "swiglu", {"x has 7 columns"});
  check_invalid(fo::swiglu_backward(ctx, half.matrix(), odd.matrix(), even.matrix()), "swiglu_backward", {" x has 7"});
  check_invalid(fo::swiglu_backward(ctx, half.matrix(), even.matrix(), odd.matrix()), "swiglu_backward",
                {"dx is 2 x 7"});
  for (const tensor* each : {&odd, &even, &half}) each->expect_unchanged();
}

TEST_CASE("a matrix of half the width and twice the element size does not pass for in place") {
  const buffer<bf16> narrow({4, 16}, {1});
  const buffer<bf16> x({4, 16}, {1});
  const auto wide = fo::matrix(reinterpret_cast<float*>(narrow.pointer()), 4, 8);
  check_invalid(fo::swiglu(fo::context(), narrow.matrix(), wide), "swiglu", {"overlaps"});
  check_invalid(fo::swiglu_backward(fo::context(), wide, x.matrix(), narrow.matrix()), "swiglu_backward", {"overlaps"});
  narrow.expect_unchanged();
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
        y.expect(swiglu_reference(gate, up));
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

TEST_CASE("a clamp that is negative or NaN is refused") {
  const buffer<f16> x({2, 8}, {1});
  const buffer<f16> y({2, 8});
  for (const float limit : {-1.0F, NAN}) {
    check_invalid(fo::activate<fo::fixed_width<8>>(fo::context{}, act::clamped_silu{limit}, x.matrix(), y.matrix()),
                  "activate", {"limit"});
  }
  y.expect_unchanged();
}

}  // namespace fusedops_test
