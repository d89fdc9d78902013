// Linear layers in bf16. linear_fp8.hpp has the same members, and the model's blocks take either.
#pragma once

#include <optional>

#include <fusedops/ops/gemm/linear.hpp>

#include "cublas.hpp"
#include "options.hpp"
#include "parameters.hpp"

namespace trainer {

/// For `fo::linear_backward`, in either precision. The query looks only at shapes.
inline void reserve_for_weight_gradient(device& dev, index_t tokens, const parameter& w) {
  const auto of_tokens = [&](index_t cols) { return fo::matrix<bf16>(nullptr, tokens, cols); };
  dev.reserve_workspace(fo::linear_backward_workspace_bytes(dev.ctx(), of_tokens(w.value.rows), of_tokens(w.value.cols),
                                                            w.value, fo::none, w.grad, fo::none));
}

class linear_bf16 {
 public:
  /// An input, or an output's gradient, in the form that the products read.
  struct operand {
    fo::matrix_view<bf16> values;

    static operand make(device& dev, index_t rows, index_t cols) { return {dev.zeros<bf16>(rows, cols)}; }
    [[nodiscard]] operand first_rows(index_t rows) const { return {trainer::first_rows(values, rows)}; }
    /// What the op that makes it writes to.
    [[nodiscard]] fo::matrix_view<bf16> view() const { return values; }
  };
  using norm_result = operand;

  /// Makes an operand of the result of an op that writes only bf16. Here there is nothing to do.
  struct converter {
    static converter make(device& /*dev*/, index_t /*rows*/, index_t /*cols*/) { return {}; }
    [[nodiscard]] operand convert(const device& /*dev*/, fo::matrix_view<bf16> values) const { return {values}; }
    /// The result of the last `convert` of these values.
    [[nodiscard]] operand converted(fo::matrix_view<bf16> values) const { return {values}; }
  };

  /// [outputs, inputs]
  struct weight {
    parameter source;

    static weight make(device& /*dev*/, const parameter& source) { return {source}; }
    /// Follows every change of the parameter.
    void refresh(const device& /*dev*/) const {}
    [[nodiscard]] fo::matrix_view<bf16> view() const { return source.value; }
  };

  linear_bf16(device& dev, const options& chosen) : dev_(&dev) {
    if (chosen.use_cublas) cublas_.emplace(dev);
  }

  /// y = x w^T
  void forward(const operand& x, const weight& w, fo::matrix_view<bf16> y) const {
    if (cublas_) {
      cublas_->multiply(x.values, side::straight, w.view(), side::transposed, y);
    } else {
      check(fo::linear(dev_->ctx(), x.values, w.view(), fo::none, y));
    }
  }

  /// Writes the gradients of x and w.
  void backward(const operand& dy, const operand& x, const weight& w, fo::matrix_view<bf16> dx) const {
    if (cublas_) {
      cublas_->multiply(dy.values, side::transposed, x.values, side::straight, w.source.grad);
      cublas_->multiply(dy.values, side::straight, w.view(), side::straight, dx);
    } else {
      check(fo::linear_backward(dev_->ctx(), dy.values, x.values, w.view(), dx, w.source.grad, fo::none));
    }
  }

 private:
  const device* dev_;
  std::optional<cublas> cublas_;
};

}  // namespace trainer
