// The activations, plain and gated, forward and backward, in float64.
#pragma once

#include "function_reference.hpp"

namespace fusedops_test {

enum class gating : std::uint8_t {
  none,
  separate,  ///< gate and up are two tensors
  packed,    ///< they are the halves of x, and so are their biases and gradients
};

/// What a call is differentiated by. An empty bias or row scale is one that is left out.
struct activation_point {
  numbers x, up, bias, up_bias, row_scale;
};

struct activation_gradients {
  expectation dx, dup, drow_scale;
};

struct activation_reference {
  function_reference f;
  gating gate;
  fo::extents shape;  ///< of y
  /// A biased input is rounded to `float`, which decides its side of a kink. Finite differences need it smooth.
  bool rounds_sums = true;

  [[nodiscard]] index_t x_cols() const { return gate == gating::packed ? 2 * shape.cols : shape.cols; }

  [[nodiscard]] expectation forward(const activation_point& point) const {
    expectation y;
    y.reserve(shape.rows * shape.cols);
    for (index_t row = 0; row < shape.rows; ++row) {
      for (index_t col = 0; col < shape.cols; ++col) {
        y.push_back(scaled(point, row, times_up(at_x(point, row, col).value, at_up(point, row, col))));
      }
    }
    return y;
  }

  [[nodiscard]] activation_gradients backward(const activation_point& point, const numbers& dy) const {
    activation_gradients result{expectation(point.x.size()), expectation(point.up.size()), {}};
    for (index_t row = 0; row < shape.rows; ++row) {
      bounded_sum along_row;
      for (index_t col = 0; col < shape.cols; ++col) {
        const double upstream = dy[row * shape.cols + col];
        const bounded weighted = scaled(point, row, upstream);
        const sloped own = at_x(point, row, col);
        const sloped up = at_up(point, row, col);
        const index_t i = row * x_cols() + col;
        result.dx[i] = times_up(own.slope, up) * weighted;
        along_row += times_up(own.value, up) * upstream;
        if (gate == gating::none) continue;
        (gate == gating::packed ? result.dx[i + shape.cols] : result.dup[i]) = own.value * weighted * up.slope.value;
      }
      result.drow_scale.push_back(along_row.total());
    }
    return result;
  }

 private:
  [[nodiscard]] double biased(const numbers& values, const numbers& bias, index_t row, index_t col) const {
    const double sum = values[row * x_cols() + col] + (bias.empty() ? 0 : bias[col]);
    return rounds_sums ? round_to(dtype::f32, sum) : sum;
  }

  [[nodiscard]] sloped at_x(const activation_point& point, index_t row, index_t col) const {
    return f.of_x(biased(point.x, point.bias, row, col));
  }

  [[nodiscard]] sloped at_up(const activation_point& point, index_t row, index_t col) const {
    if (gate == gating::none) return {};
    return f.of_up(gate == gating::packed ? biased(point.x, point.bias, row, shape.cols + col)
                                          : biased(point.up, point.up_bias, row, col));
  }

  [[nodiscard]] bounded times_up(bounded value, const sloped& up) const {
    return gate == gating::none ? value : value * up.value;
  }

  static bounded scaled(const activation_point& point, index_t row, bounded value) {
    return point.row_scale.empty() ? value : value * point.row_scale[row];
  }
};

}  // namespace fusedops_test
