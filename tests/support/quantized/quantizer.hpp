// One instantiation of `quantize` into a bare quantized tensor, behind run-time values.
#pragma once

#include <fusedops/ops/quantize/quantize.hpp>

#include "../targets.hpp"
#include "quantized_tensor.hpp"

namespace fusedops_test {

template <class Arch, class Input, class Output>
fo::status quantize_in(environment& env, const Input& x, const Output& q) {
  fo::basic_context<Arch> ctx = env.context<Arch>();
  env.lend_workspace(ctx, fo::quantize_workspace_bytes(ctx, x, q));
  return fo::quantize(ctx, x, q);
}

struct quantizer {
  dtype input;
  recipe defaults;
  const char* target;
  fo::status (*call)(environment&, const tensor& x, const quantized_tensor& q);

  [[nodiscard]] std::string description() const {
    const char* const inputs[] = {"float", "f16", "bf16"};
    return text("from %s, on %s", inputs[static_cast<int>(input)], target);
  }

  /// Quantizes into `q`, which must then match the reference. Nothing else may change.
  void check(const numbers& values, const quantized_tensor& q, const placement& place = {},
             int multiprocessor_cap = 0) const {
    INFO(description(), ", ", q.shape.rows, " x ", q.shape.cols);
    tensor x("x", input, q.shape, place);
    x.assign(values);
    environment env;
    env.multiprocessor_cap = multiprocessor_cap;
    require_ok(call(env, x, q));
    q.expect(x.values());
    x.expect_unchanged();
    q.multiplier.expect_unchanged();
    env.expect_faults(0);
  }

  /// As `check`, for tests that go on to look at the result.
  [[nodiscard]] quantized_values checked(const recipe& how, fo::extents shape, const numbers& values) const {
    const quantized_tensor q("q", how, shape);
    check(values, q);
    return q.read();
  }
};

template <class Input, class T, class Mode>
recipe recipe_for_quantize() {
  recipe how = recipe_of<T, Mode>();
  if (std::is_same_v<Input, bf16> && how.mode == scaling::block) how.overflow_multiplier = largest_bf16;
  return how;
}

template <class Input, class T, class Mode, class Arch>
quantizer quantizer_of() {
  return {dtype_of<Input>, recipe_for_quantize<Input, T, Mode>(), Arch::name,
          [](environment& env, const tensor& x, const quantized_tensor& q) {
            return quantize_in<Arch>(env, x.as_matrix<Input>(), q.view<T, Mode>());
          }};
}

/// Each test file that includes cases on quantizers defines it.
const std::vector<quantizer>& quantizers_under_test();

}  // namespace fusedops_test
