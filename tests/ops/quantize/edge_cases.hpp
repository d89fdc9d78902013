// Test cases at the ends of each mode's scale: amaxes that are zero, tiny, huge, not finite or beside a boundary.
#pragma once

#include "support/quantized/quantizer.hpp"

namespace fusedops_test {

inline bool all_finite(const numbers& values) {
  return std::all_of(values.begin(), values.end(), [](double value) { return std::isfinite(value); });
}

/// Calls `test(quantizer, recipe)` under each value of the options that choose a formula.
template <class Test>
void for_each_formula(Test test) {
  for (const quantizer& each : quantizers_under_test()) {
    recipe how = each.defaults;
    for (int choice = 0; choice < (how.mode == scaling::mx ? 3 : how.mode == scaling::delayed ? 1 : 2); ++choice) {
      if (how.mode == scaling::mx) how.rule = static_cast<exponent_rule>(choice);
      if (how.mode == scaling::nvfp4) how.hadamard = choice == 1;
      if (!how.has_byte_scales()) how.power_of_two = choice == 1;
      INFO(each.description(), ", ", how.description());
      test(each, how);
    }
  }
}

TEST_CASE("a zero or tiny amax gives finite scales and data, and zeros come back as zeros") {
  for_each_formula([](const quantizer& tested, const recipe& how) {
    const fo::extents shape{1, 128};
    const quantized_values zeros = tested.checked(how, shape, {0});
    CHECK(all_finite(zeros.scales));
    CHECK(reference::dequantize(how, shape, zeros) == numbers(128, 0));
    const quantized_values tiny = tested.checked(how, shape, {1e-37});
    CHECK(all_finite(tiny.scales));
    CHECK(all_finite(reference::dequantize(how, shape, tiny)));
  });
}

TEST_CASE("tensors whose amax is at either end of the input's range, or beyond") {
  for_each_formula([](const quantizer& tested, const recipe& how) {
    const double largest = tested.input == dtype::f16 ? 65504 : tested.input == dtype::bf16 ? largest_bf16 : FLT_MAX;
    const double smallest = tested.input == dtype::f16 ? 0x1p-24 : tested.input == dtype::bf16 ? 0x1p-133 : 0x1p-149;
    for (const double amax : {smallest, 0x1.8p-127, largest, HUGE_VAL}) {
      tested.check({-amax, amax / 3, 0, -0.0, smallest}, {"q", how, {2, 18}});
    }
  });
}

TEST_CASE("a NaN at any place in a block reaches its amax") {
  for (const quantizer& each : quantizers_under_test()) {
    const recipe& how = each.defaults;
    if (how.block.rows != 1 && how.block.cols != 1) continue;
    const index_t size = how.block.rows * how.block.cols;
    numbers diagonal(size + 1, 1);
    diagonal[0] = NAN;
    const quantized_values stored = each.checked(how, {size, size}, diagonal);
    const double scale = how.mode == scaling::mx ? 255 : how.mode == scaling::nvfp4 ? 0x7F : 1;
    CHECK(stored.scales == numbers(size, scale));
  }
}

TEST_CASE("a NaN at any corner of a tensor is never hidden") {
  const fo::extents shape{33, 40};
  for (const quantizer& each : quantizers_under_test()) {
    recipe how = each.defaults;
    how.keeps_amax = how.keeps_amax || how.mode == scaling::delayed || how.mode == scaling::tensor;
    for (const index_t place : {0, 39, 32 * 40, 33 * 40 - 1}) {
      numbers values(shape.rows * shape.cols, 1);
      values[place] = NAN;
      const quantized_values stored = each.checked(how, shape, values);
      CHECK(std::isnan(reference::dequantize(how, shape, stored)[place]));
      if (how.keeps_amax) CHECK(std::isnan(stored.amax));
    }
  }
}

/// Where a rule's exponent steps, in each binade of `type` that is near an end or near 1, and the values either side.
inline numbers amaxes_at_steps(dtype type, const format_table& table) {
  const double unit = type == dtype::f32 ? 0x1p-23 : type == dtype::f16 ? 0x1p-10 : 0x1p-7;
  const double of_largest = std::ldexp(table.largest(), -std::ilogb(table.largest()));
  numbers amaxes;
  for (int exponent = -135; exponent < 128; ++exponent) {
    const bool is_near_end = exponent < -107 || exponent > 124 || std::abs(exponent) < 2;
    if (!is_near_end && (!on_gpu || is_small_run())) continue;
    for (const double step : {1.0, of_largest, 2 - std::ldexp(1, -table.mantissa_bits - 1)}) {
      for (const double beside : {-unit, 0.0, unit}) amaxes.push_back(std::ldexp(step + beside, exponent));
    }
  }
  return amaxes;
}

TEST_CASE("amaxes on either side of each step of the scale's exponent") {
  for_each_formula([](const quantizer& tested, const recipe& how) {
    const bool is_by_row = how.mode == scaling::row || how.block.rows == 1;
    if (!is_by_row && how.block.cols != 1) return;
    const numbers amaxes = amaxes_at_steps(tested.input, table_of(how.element));
    const auto count = static_cast<index_t>(amaxes.size());
    tested.check(amaxes, {"q", how, is_by_row ? fo::extents{count, 1} : fo::extents{1, count}});
  });
}

}  // namespace fusedops_test
