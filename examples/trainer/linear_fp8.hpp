// Linear layers in FP8: e4m3, with a scale for each 1x128 block of activations and gradients, and for each 128x128
// block of weights. Blocks must run along the axis that a product sums over. Every tensor enters two products that
// sum over different axes, so it is quantized twice: as it is, and transposed.
#pragma once

#include <string>

#include <fusedops/ops/quantize/quantize.hpp>

#include "matmul_fp8.hpp"
#include "parameters.hpp"

namespace trainer {

template <class Mode>
struct fp8_copies {
  fp8_matrix<Mode> straight;
  fp8_matrix<Mode> transposed;

  [[nodiscard]] fp8_copies first_rows(index_t rows) const {
    const index_t cols = straight.codes.cols;
    return {straight.resized(rows, cols), transposed.resized(cols, rows)};
  }
  [[nodiscard]] auto output() const { return fo::both(straight.view(), fo::transposed(transposed.view())); }
};

class linear_fp8 {
 public:
  /// An activation writes both copies, and no bf16 at all.
  using activation_result = fp8_copies<blocks_1x128>;

  /// A norm works row by row and cannot transpose. It writes bf16 too, from which backward makes the second copy.
  struct norm_result {
    fp8_copies<blocks_1x128> copies;
    fo::matrix_view<bf16> values;

    [[nodiscard]] norm_result first_rows(index_t rows) const {
      return {copies.first_rows(rows), trainer::first_rows(values, rows)};
    }
    [[nodiscard]] auto output() const { return fo::both(values, copies.straight.view()); }
  };

  struct weight : fp8_copies<blocks_128x128> {
    parameter source;
  };

  linear_fp8(device& dev, const matmul& multiply) : dev_(&dev), multiply_(dev, multiply) {}

  norm_result make_norm_result(index_t rows, index_t cols) {
    return {make_copies<blocks_1x128>(rows, cols), dev_->zeros<bf16>(rows, cols)};
  }
  activation_result make_activation_result(index_t rows, index_t cols) { return make_copies<blocks_1x128>(rows, cols); }
  weight make_weight(const parameter& source) {
    return {make_copies<blocks_128x128>(source.value.rows, source.value.cols), source};
  }

  /// Follows every change of the parameter.
  void refresh(const weight& w) const { check(fo::quantize(dev_->ctx(), w.source.value, w.output())); }

  /// y = x w
  void forward(const activation_result& x, const weight& w, fo::matrix_view<bf16> y) const {
    multiply_(x.straight, w.transposed, y);
  }
  void forward(const norm_result& x, const weight& w, fo::matrix_view<bf16> y) const { forward(x.copies, w, y); }

  /// Writes the gradients of w and x.
  template <class DY, class X>
  void backward(const DY& dy, const X& x, const weight& w, fo::matrix_view<bf16> dx) const {
    const fp8_copies<blocks_1x128> gradient = both_copies(dy);
    multiply_(both_copies(x).transposed, gradient.transposed, w.source.grad);
    multiply_(gradient.straight, w.straight, dx);
  }

  /// How the products so far were computed.
  [[nodiscard]] std::string describe() const { return multiply_.describe(); }

 private:
  template <class Mode>
  fp8_copies<Mode> make_copies(index_t rows, index_t cols) {
    return {multiply_.make_matrix<Mode>(rows, cols), multiply_.make_matrix<Mode>(cols, rows)};
  }

  static fp8_copies<blocks_1x128> both_copies(const activation_result& x) { return x; }
  [[nodiscard]] fp8_copies<blocks_1x128> both_copies(const norm_result& x) const {
    check(fo::quantize(dev_->ctx(), x.values, fo::transposed(x.copies.transposed.view())));
    return x.copies;
  }

  device* dev_;
  matmul_fp8 multiply_;
};

}  // namespace trainer
