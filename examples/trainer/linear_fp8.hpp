// Linear layers in FP8: e4m3, with a scale for each 1x128 block of activations and gradients, and for each 128x128
// block of weights. Blocks must run along the axis that a product sums over. Every tensor enters two products that
// sum over different axes, so it is quantized twice: as it is, and transposed.
#pragma once

#include <optional>

#include <fusedops/ops/gemm/gemm.hpp>
#include <fusedops/ops/gemm/linear.hpp>
#include <fusedops/ops/quantize/quantize.hpp>

#include "cublaslt.hpp"
#include "fp8_matrix.hpp"
#include "options.hpp"
#include "parameters.hpp"

namespace trainer {

template <class Code, class Mode>
struct fp8_copies {
  using copy = fp8_matrix<Code, Mode>;
  copy straight;
  copy transposed;

  static fp8_copies make(device& dev, index_t rows, index_t cols) {
    return {copy::make(dev, rows, cols), copy::make(dev, cols, rows)};
  }
  [[nodiscard]] fp8_copies first_rows(index_t rows) const {
    const index_t cols = straight.codes.cols;
    return {straight.resized(rows, cols), transposed.resized(cols, rows)};
  }
  /// The output of the op that makes them, and then a factor.
  [[nodiscard]] auto view() const { return fo::both(straight.view(), fo::transposed(transposed.view())); }
};

/// `Code` is the form of e4m3 that the target's matrix instructions take.
template <class Code>
class linear_fp8 {
 public:
  /// An activation or a permutation writes both copies, and no bf16 at all.
  using operand = fp8_copies<Code, blocks_1x128>;

  /// A norm works row by row and cannot transpose. It writes bf16 too, from which backward makes the second copy.
  struct norm_result {
    operand copies;
    fo::matrix_view<bf16> values;

    static norm_result make(device& dev, index_t rows, index_t cols) {
      return {operand::make(dev, rows, cols), dev.zeros<bf16>(rows, cols)};
    }
    [[nodiscard]] norm_result first_rows(index_t rows) const {
      return {copies.first_rows(rows), trainer::first_rows(values, rows)};
    }
    [[nodiscard]] auto view() const { return fo::both(values, copies.straight.view()); }
  };

  /// Makes an operand of the result of an op that writes only bf16.
  struct converter {
    operand copies;

    static converter make(device& dev, index_t rows, index_t cols) { return {operand::make(dev, rows, cols)}; }
    [[nodiscard]] operand convert(const device& dev, fo::matrix_view<bf16> values) const {
      check(fo::quantize(dev.ctx(), values, converted(values).view()));
      return converted(values);
    }
    /// The result of the last `convert` of these values.
    [[nodiscard]] operand converted(fo::matrix_view<bf16> values) const { return copies.first_rows(values.rows); }
  };

  /// [outputs, inputs]
  struct weight {
    using copies_type = fp8_copies<Code, blocks_128x128>;
    parameter source;
    copies_type copies;

    static weight make(device& dev, const parameter& source) {
      return {source, copies_type::make(dev, source.value.rows, source.value.cols)};
    }
    /// Follows every change of the parameter.
    void refresh(const device& dev) const { check(fo::quantize(dev.ctx(), source.value, view())); }
    [[nodiscard]] auto view() const { return copies.view(); }
  };

  linear_fp8(device& dev, const options& chosen) : dev_(&dev) {
    if (chosen.use_cublas) cublaslt_.emplace(dev);
  }

  /// y = x w^T
  void forward(const operand& x, const weight& w, fo::matrix_view<bf16> y) const {
    multiply(x.straight, w.copies.straight, y);
  }
  void forward(const norm_result& x, const weight& w, fo::matrix_view<bf16> y) const { forward(x.copies, w, y); }

  /// Writes the gradients of x and w.
  template <class X>
  void backward(const operand& gradient, const X& x, const weight& w, fo::matrix_view<bf16> dx) const {
    const operand input = both_copies(x);
    if (!cublaslt_ || !cublaslt_->try_multiply(gradient.transposed, input.transposed, w.source.grad)) {
      check(
          fo::linear_backward(dev_->ctx(), gradient.view(), input.view(), w.view(), fo::none, w.source.grad, fo::none));
    }
    multiply(gradient.straight, w.copies.transposed, dx);
  }

 private:
  /// c = a b^T
  template <class A, class B, class C>
  void multiply(const A& a, const B& b, const C& c) const {
    if (cublaslt_ && cublaslt_->try_multiply(a, b, c)) return;
    check(fo::gemm(dev_->ctx(), a.view(), fo::transposed(b.view()), c));
  }

  static operand both_copies(const operand& x) { return x; }
  [[nodiscard]] operand both_copies(const norm_result& x) const {
    check(fo::quantize(dev_->ctx(), x.values, fo::transposed(x.copies.transposed.view())));
    return x.copies;
  }

  const device* dev_;
  std::optional<cublaslt> cublaslt_;
};

}  // namespace trainer
