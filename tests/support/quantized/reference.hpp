// docs/scaling.md, element by element. It is host code in `float`, so every step rounds as the page says, whatever
// flags the kernels are compiled with.
#pragma once

#include "recipe.hpp"

namespace fusedops_test {

struct quantized_values {
  std::vector<std::uint8_t> codes;  ///< one for each value, row-major
  numbers scales;                   ///< in the recipe's layout: floats, or the codes of one-byte scales
  float amax = 0;                   ///< the tensor's: measured, raised or known
};

inline float raised_amax(float amax, float value) {
  return std::isnan(amax) || std::isnan(value) ? NAN : std::max(amax, std::fabs(value));
}

template <class T>
float amax_of(const std::vector<T>& values, float amax = 0) {
  for (const T value : values) amax = raised_amax(amax, static_cast<float>(value));
  return amax;
}

/// `values` is [shape.rows, shape.cols].
inline numbers transpose_of(const numbers& values, fo::extents shape) {
  numbers result(values.size());
  for (index_t i = 0; i < shape.rows * shape.cols; ++i)
    result[i % shape.cols * shape.rows + i / shape.cols] = values[i];
  return result;
}

namespace reference {

inline void apply_signs(float* run) {
  const char* const signs = "+++-+------+-+--";
  for (int i = 0; i < 16; ++i) run[i] *= signs[i] == '+' ? 0.25F : -0.25F;
}

inline void apply_butterflies(float* run) {
  for (int distance = 1; distance < 16; distance *= 2) {
    for (int i = 0; i < 16; ++i) {
      if ((i & distance) != 0) continue;
      const float u = run[i];
      const float v = run[i + distance];
      run[i] = u + v;
      run[i + distance] = u - v;
    }
  }
}

inline void for_each_whole_run(std::vector<float>& values, fo::extents shape, void (*change)(float*)) {
  for (index_t row = 0; row < shape.rows; ++row) {
    for (index_t col = 0; col + 16 <= shape.cols; col += 16) change(&values[row * shape.cols + col]);
  }
}

inline bool is_usable(float amax) { return std::isfinite(amax) && amax != 0; }
inline float capped(float multiplier) { return multiplier > FLT_MAX ? FLT_MAX : multiplier; }

inline float current_multiplier(const recipe& how, float amax) {
  if (amax < how.min_amax) amax = how.min_amax;
  float multiplier = is_usable(amax) ? table_of(how.element).largest() / amax : 1;
  if (std::isinf(multiplier)) multiplier = how.overflow_multiplier;
  return how.power_of_two ? std::ldexp(1.0F, std::ilogb(multiplier)) : multiplier;
}

inline int mx_scale_byte(const recipe& how, float amax) {
  if (!std::isfinite(amax)) return std::isnan(amax) ? 255 : 254;
  const format_table& table = table_of(how.element);
  const float measured = how.rule == exponent_rule::round_up ? amax * (1 / table.largest()) : amax;
  if (measured == 0) return 0;
  int exponent = std::ilogb(measured);
  const double significand = std::ldexp(static_cast<double>(measured), -exponent);
  if (how.rule == exponent_rule::round_up) {
    if (significand > 1) ++exponent;
  } else {
    exponent -= std::ilogb(table.largest());
    if (how.rule == exponent_rule::nearest && significand >= 2 - std::ldexp(1, -table.mantissa_bits - 1)) ++exponent;
  }
  return std::clamp(exponent + 127, 0, 254);
}

struct block_scale {
  float multiplier;
  double stored;
};

inline block_scale scale_for(const recipe& how, float block_amax, float tensor_amax) {
  if (how.mode == scaling::mx) {
    const int byte = mx_scale_byte(how, block_amax);
    return {byte == 255 ? NAN : std::ldexp(1.0F, 127 - byte), static_cast<double>(byte)};
  }
  if (how.mode == scaling::nvfp4) {
    const format_table& e4m3 = table_of(format::e4m3);
    const float global = is_usable(tensor_amax) ? capped(2688 / tensor_amax) : 1;
    const int code = e4m3.nearest(block_amax * (global * (1.0F / 6)));
    return {capped(1 / (e4m3.value(code) * (1 / global))), static_cast<double>(code)};
  }
  const float amax = how.mode == scaling::tensor ? tensor_amax : block_amax;
  const float multiplier = how.mode == scaling::delayed ? how.multiplier : current_multiplier(how, amax);
  return {multiplier, 1 / multiplier};
}

/// Calls `visit(row, col)` for the part of a block that is inside the tensor.
template <class Visit>
void for_each_in_block(fo::extents shape, fo::extents block, index_t top, index_t left, Visit visit) {
  for (index_t row = top; row < std::min(top + block.rows, shape.rows); ++row) {
    for (index_t col = left; col < std::min(left + block.cols, shape.cols); ++col) visit(row, col);
  }
}

/// `given` is row-major in the shape of the stored tensor, and each of its numbers is a `float`.
inline quantized_values quantize(const recipe& how, fo::extents shape, const numbers& given) {
  std::vector<float> values(given.begin(), given.end());
  if (how.hadamard) {
    for_each_whole_run(values, shape, apply_signs);
    for_each_whole_run(values, shape, apply_butterflies);
  }
  const format_table& table = table_of(how.element);
  const scale_grid grid(how, shape);
  quantized_values result{std::vector<std::uint8_t>(values.size()), numbers(grid.count()),
                          how.known_amax ? *how.known_amax : amax_of(values, how.earlier_amax)};
  const fo::extents block =
      how.has_blocks() ? how.block : fo::extents{how.mode == scaling::row ? 1 : shape.rows, shape.cols};
  for (index_t top = 0; top < shape.rows; top += block.rows) {
    for (index_t left = 0; left < shape.cols; left += block.cols) {
      float amax = 0;
      for_each_in_block(shape, block, top, left,
                        [&](index_t row, index_t col) { amax = raised_amax(amax, values[row * shape.cols + col]); });
      const block_scale scale = scale_for(how, amax, result.amax);
      for_each_in_block(shape, block, top, left, [&](index_t row, index_t col) {
        const float scaled = values[row * shape.cols + col] * scale.multiplier;
        result.codes[row * shape.cols + col] =
            how.stochastic ? table.stochastic(scaled, how.stochastic->bits_at(row, col)) : table.nearest(scaled);
        result.scales[grid.index_of_element(row, col)] = scale.stored;
      });
    }
  }
  return result;
}

inline numbers dequantize(const recipe& how, fo::extents shape, const quantized_values& stored) {
  const scale_grid grid(how, shape);
  std::vector<float> values(stored.codes.size());
  for (index_t i = 0; i < shape.rows * shape.cols; ++i) {
    const float element = table_of(how.element).value(stored.codes[i]);
    const double scale = stored.scales[grid.index_of_element(i / shape.cols, i % shape.cols)];
    if (how.mode == scaling::nvfp4) {
      values[i] = (element * table_of(format::e4m3).value(static_cast<int>(scale))) * (stored.amax / 2688);
    } else {
      values[i] = element * (how.mode == scaling::mx ? e8m0_value(static_cast<int>(scale)) : static_cast<float>(scale));
    }
  }
  if (how.hadamard) {
    for_each_whole_run(values, shape, apply_butterflies);
    for_each_whole_run(values, shape, apply_signs);
  }
  return {values.begin(), values.end()};
}

}  // namespace reference
}  // namespace fusedops_test
