// Products of block-scaled FP8 matrices, c = a b^T. cuBLASLt multiplies them as they are, where it can. Elsewhere they
// are dequantized for the bf16 product, which loses nothing because the scales are powers of two.
#pragma once

#include <string>

#include <fusedops/ops/quantize/dequantize.hpp>

#include "cublaslt.hpp"
#include "fp8_matrix.hpp"
#include "matmul.hpp"

namespace trainer {

class matmul_fp8 {
 public:
  matmul_fp8(device& dev, const matmul& in_bf16) : dev_(&dev), cublaslt_(dev), in_bf16_(in_bf16) {}

  /// Also makes room to dequantize it.
  template <class Mode>
  fp8_matrix<Mode> make_matrix(index_t rows, index_t cols) {
    if (rows * cols > scratch_.cols) scratch_ = dev_->zeros<bf16>(2, rows * cols);
    return {dev_->zeros<fo::e4m3>(rows, cols), dev_->zeros<float>(fp8_matrix<Mode>::scale_count(rows, cols)).data};
  }

  template <class A, class B, class T>
  void operator()(const fp8_matrix<A>& a, const fp8_matrix<B>& b, fo::matrix_view<T> c) const {
    ++products_;
    if (cublaslt_.try_multiply(a, b, c)) return;
    ++dequantized_products_;
    in_bf16_(dequantized(a, 0), transposed(dequantized(b, 1)), c);
  }

  [[nodiscard]] std::string describe() const {
    if (dequantized_products_ == 0) return "FP8, multiplied by cuBLASLt";
    return "FP8, dequantized to bf16 for " + std::to_string(dequantized_products_) + " of " +
           std::to_string(products_) + " products (cuBLASLt needs Hopper, CUDA 12.9 and multiples of 16)";
  }

 private:
  template <class Mode>
  [[nodiscard]] fo::matrix_view<bf16> dequantized(const fp8_matrix<Mode>& x, index_t side) const {
    const auto values = fo::matrix(scratch_.data + (side * scratch_.stride), x.codes.rows, x.codes.cols);
    check(fo::dequantize(dev_->ctx(), x.view(), values));
    return values;
  }

  device* dev_;
  cublaslt cublaslt_;
  matmul in_bf16_;
  fo::matrix_view<bf16> scratch_;  ///< a row for each side of a product
  mutable index_t products_ = 0;
  mutable index_t dequantized_products_ = 0;
};

}  // namespace trainer
