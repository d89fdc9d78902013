// The backward pass of a two-layer MLP, against finite differences of its forward formula.
#pragma once

#include <fusedops/ops/activation/activate.hpp>

#include "kinds.hpp"
#include "support/finite_differences.hpp"

namespace fusedops_test {

/// Its calls are also kinds under test, so that they cost no kernels of their own.
using mlp_layer = on<target_32>;
inline kind_list mlp_kinds() {
  return {mlp_layer::linear<plain<f16>, plain<f16>, f16, activated_with_z<act::squared_relu, f16>>(),
          mlp_layer::linear_backward<plain<f16>, plain<f16>, plain<f16>, f16, float, float>()};
}

struct layer_point {
  numbers weight;
  numbers bias;

  [[nodiscard]] numbers operator()(const numbers& x) const {
    const std::size_t inputs = weight.size() / bias.size();
    numbers y(x.size() / inputs * bias.size());
    for (std::size_t i = 0; i < y.size(); ++i) {
      const std::size_t col = i % bias.size();
      y[i] = bias[col];
      for (std::size_t k = 0; k < inputs; ++k) y[i] += x[i / bias.size() * inputs + k] * weight[col * inputs + k];
    }
    return y;
  }
};

TEST_CASE("the gradients of a two-layer MLP are its finite differences") {
  constexpr index_t tokens = 4;
  constexpr index_t inputs = 5;
  constexpr index_t hidden = 7;
  constexpr index_t outputs = 3;
  // Small integers, and halves that keep z off the kink: f16 then holds all that passes between the calls exactly.
  random_source random(1);
  const auto draw = [&](index_t count, double shift = 0) {
    numbers values(count);
    for (double& value : values) value = static_cast<double>(random.below(5) - 2) + shift;
    return values;
  };
  numbers point = draw(tokens * inputs);
  layer_point first{draw(hidden * inputs), draw(hidden, 0.5)};
  layer_point second{draw(outputs * hidden), draw(outputs)};

  const buffer<f16> x({tokens, inputs}, point);
  const buffer<f16> w1({hidden, inputs}, first.weight);
  const buffer<f16> b1({1, hidden}, first.bias);
  const buffer<f16> w2({outputs, hidden}, second.weight);
  const buffer<f16> dy({tokens, outputs}, draw(tokens * outputs));
  const buffer<f16> z({tokens, hidden});
  const buffer<f16> h({tokens, hidden});
  const buffer<f16> dh({tokens, hidden});
  const buffer<f16> dx({tokens, inputs});
  const buffer<float> dw1({hidden, inputs});
  const buffer<float> db1({1, hidden});
  const buffer<float> dw2({outputs, hidden});
  const buffer<float> db2({1, outputs});

  environment env;
  auto ctx = env.context<target_32>();
  env.lend_workspace(ctx, 1 << 16);
  const auto in = [](const tensor& given) { return given.as_matrix<const f16>(); };
  const act::squared_relu f;
  require_ok(fo::linear(ctx, in(x), in(w1), b1.as_vector<const f16>(), fo::activated(f, h.matrix(), z.matrix())));
  require_ok(fo::linear_backward(ctx, in(dy), in(h), in(w2), dh.matrix(), dw2.matrix(), db2.vector()));
  require_ok(fo::activate_backward(ctx, f, in(dh), in(z), dh.matrix()));
  require_ok(fo::linear_backward(ctx, in(dh), in(x), in(w1), dx.matrix(), dw1.matrix(), db1.vector()));

  const auto objective = [&] {
    numbers between = first(point);
    for (double& value : between) value = value > 0 ? value * value : 0;
    return weighted_sum(exactly(second(between)), dy.values());
  };
  check_gradient(dx, point, objective);
  check_gradient(dw1, first.weight, objective);
  check_gradient(db1, first.bias, objective);
  check_gradient(dw2, second.weight, objective);
  check_gradient(db2, second.bias, objective);
}

}  // namespace fusedops_test
