// Linear layers in bf16. linear_fp8.hpp has the same members, and the model's blocks take either.
#pragma once

#include <string>

#include "matmul.hpp"
#include "parameters.hpp"

namespace trainer {

class linear_bf16 {
 public:
  /// An input, or an output's gradient, in the form that the products read.
  struct operand {
    fo::matrix_view<bf16> values;

    [[nodiscard]] operand first_rows(index_t rows) const { return {trainer::first_rows(values, rows)}; }
    /// What the op that makes it writes to.
    [[nodiscard]] fo::matrix_view<bf16> output() const { return values; }
  };
  using norm_result = operand;
  using activation_result = operand;
  using weight = parameter;

  linear_bf16(device& dev, const matmul& multiply) : dev_(&dev), multiply_(multiply) {}

  norm_result make_norm_result(index_t rows, index_t cols) { return {dev_->zeros<bf16>(rows, cols)}; }
  activation_result make_activation_result(index_t rows, index_t cols) { return {dev_->zeros<bf16>(rows, cols)}; }
  static weight make_weight(const parameter& source) { return source; }

  /// Follows every change of the parameter.
  static void refresh(const weight& /*w*/) {}

  /// y = x w
  void forward(const operand& x, const weight& w, fo::matrix_view<bf16> y) const { multiply_(x.values, w.value, y); }

  /// Writes the gradients of w and x.
  void backward(const operand& dy, const operand& x, const weight& w, fo::matrix_view<bf16> dx) const {
    multiply_(transposed(x.values), dy.values, w.grad);
    multiply_(dy.values, transposed(w.value), dx);
  }

  /// How the products so far were computed.
  static std::string describe() { return "bf16"; }

 private:
  device* dev_;
  matmul multiply_;
};

}  // namespace trainer
