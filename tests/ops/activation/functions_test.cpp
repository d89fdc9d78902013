// The members of every activation function, called from a user's kernel.
#include <fusedops/arch/launch.hpp>

#include "function_reference.hpp"
#include "support/statuses.hpp"
#include "support/tensor.hpp"

namespace fusedops_test {
namespace {

constexpr double infinity = HUGE_VAL;

template <class Function>
struct evaluating_kernel {
  static constexpr int max_threads = 256;
  static constexpr int blocks = 4;
  Function f;
  fo::vector_view<float> x;
  float *value, *slope;

  FUSEDOPS_DEVICE void operator()(index_t block) const {
    for (index_t i = block * max_threads + fo::device::thread_index(); i < x.size; i += index_t{blocks} * max_threads) {
      value[i] = f.value(x.data[i]);
      slope[i] = f.slope(x.data[i]);
    }
  }
};

struct evaluation {
  buffer<float> x, value, slope;

  template <class Function>
  evaluation(const Function& f, const numbers& points)
      : x({1, static_cast<index_t>(points.size())}, points), value({1, x.cols}), slope({1, x.cols}) {
    using kernel = evaluating_kernel<Function>;
    require_ok(fo::launch(fo::context(), "evaluate", {kernel::blocks, kernel::max_threads},
                          kernel{f, x.vector(), value.pointer(), slope.pointer()}));
  }

  void expect(const curve& reference) const {
    expectation values;
    expectation slopes;
    for (const double point : x.values()) {
      const sloped exact = reference(point);
      values.push_back(exact.value);
      slopes.push_back(exact.slope);
    }
    expect(values, slopes);
  }

  void expect(const expectation& values, const expectation& slopes) const {
    {
      INFO("value");
      value.expect(values);
    }
    INFO("slope");
    slope.expect(slopes);
  }
};

struct up_half {
  act::clamped_silu f;
  [[nodiscard]] FUSEDOPS_DEVICE float value(float up) const { return f.up_value(up); }
  [[nodiscard]] FUSEDOPS_DEVICE float slope(float up) const { return f.up_slope(up); }
};

function_reference reference_of(up_half half) { return {fusedops_test::reference_of(half.f).of_up}; }

template <class Test>
void for_each_function(Test test) {
  const auto run = [&](const std::string& name, auto f) {
    INFO(name);
    test(f);
  };
  run("gelu", act::gelu{});
  run("gelu_tanh", act::gelu_tanh{});
  run("quick_gelu", act::quick_gelu{});
  run("silu", act::silu{});
  run("relu", act::relu{});
  run("squared_relu", act::squared_relu{});
  run("sigmoid", act::sigmoid{});
  for (const act::clamped_silu f : {act::clamped_silu{}, act::clamped_silu{2.5F, 0.75F, -0.5F}}) {
    run(text("clamped_silu at %g", f.limit), f);
    run(text("its up at %g", f.limit), up_half{f});
  }
}

/// Even steps where the functions bend and through their tails, and every normal bf16.
numbers sweep() {
  const int steps = is_small_run() ? 2000 : 100000;
  numbers points;
  for (int i = -steps; i <= steps; ++i) points.push_back(8.0 * i / steps);
  for (int i = -steps / 4; i <= steps / 4; ++i) points.push_back(440.0 * i / steps);
  for (std::size_t code = 0; code < bf16_values.size(); code += is_small_run() ? 31 : 1) {
    if (std::isnormal(static_cast<float>(bf16_values[code]))) points.push_back(bf16_values[code]);
  }
  return points;
}

/// Beyond this the error bounds of the references' exponentials mean nothing.
constexpr double far = 1e3;

void check_slope_of_value(const curve& reference) {
  constexpr double step = 1e-5;
  for (int i = -100; i < 100; ++i) {
    const double x = 0.1 * i + 0.03;  // never at a kink
    const double difference = (reference(x + step).value.value - reference(x - step).value.value) / (2 * step);
    CHECK(std::fabs(reference(x).slope.value - difference) < 1e-8);
  }
}

}  // namespace

TEST_CASE("values and slopes match float64") {
  const numbers points = sweep();
  for_each_function([&](auto f) {
    const curve reference = reference_of(f).of_x;
    evaluation(f, points).expect([&](double x) {
      const sloped exact = reference(x);
      if (std::fabs(x) < far) return exact;
      return sloped{computed(exact.value.value, 0), exact.slope.value};
    });
  });
}

TEST_CASE("the references' slopes are those of their values") {
  for_each_function([](auto f) { check_slope_of_value(reference_of(f).of_x); });
}

TEST_CASE("NaN stays NaN") {
  for_each_function([](auto f) { evaluation(f, {NAN, -NAN}).expect(exactly({NAN, NAN}), exactly({NAN, NAN})); });
}

TEST_CASE("infinite inputs give the limits") {
  const auto check = [](auto f, const numbers& values, const numbers& slopes) {
    evaluation(f, {-infinity, infinity}).expect(exactly(values), exactly(slopes));
  };
  check(act::gelu{}, {0, infinity}, {0, 1});
  check(act::gelu_tanh{}, {0, infinity}, {0, 1});
  check(act::quick_gelu{}, {0, infinity}, {0, 1});
  check(act::silu{}, {NAN, infinity}, {0, 1});
  check(act::relu{}, {0, infinity}, {0, 1});
  check(act::squared_relu{}, {0, infinity}, {0, infinity});
  check(act::sigmoid{}, {0, 1}, {0, 0});
  check(act::clamped_silu{32}, {0, 32}, {0, 0});
  check(up_half{}, {-6, 8}, {0, 0});
}

TEST_CASE("GELU does not overflow") {
  const auto check = [](auto f) {
    const evaluation made(f, {-100, -14, 14, 100});
    made.value.expect_near({0, 0, 14, 100}, 1e-30);
    made.slope.expect_near({0, 0, 1, 1}, 1e-30);
  };
  check(act::gelu{});
  check(act::gelu_tanh{});
}

TEST_CASE("known values at 1") {
  const auto check = [](auto f, double value) { evaluation(f, {1}).value.expect_near({value}, 4e-7); };
  check(act::gelu{}, 0.84134475);
  check(act::gelu_tanh{}, (1 + std::tanh(std::sqrt(2 / M_PI) * 1.044715)) / 2);
  check(act::quick_gelu{}, 0.84579577);
  check(act::silu{}, 0.73105858);
  check(act::clamped_silu{}, 0.84579577);
}

TEST_CASE("gradients pass at the clamps' limits, and not at ReLU's zero") {
  const double beyond = std::nextafter(7.0F, 8.0F);
  evaluation(up_half{}, {-beyond, -7, 7, beyond}).expect(exactly({-6, -6, 8, 8}), exactly({0, 1, 1, 0}));
  evaluation(act::clamped_silu{}, {7, beyond}).slope.expect({{1.0000731, 1e-6}, 0});
  evaluation(act::relu{}, {-0.0, 0}).expect(exactly({0, 0}), exactly({0, 0}));
}

}  // namespace fusedops_test
