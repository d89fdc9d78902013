// Quantized tensors with default options, and with their scales in the layouts that GEMMs read.
#pragma once

#include <fusedops/scaling/quantized.hpp>

#include "calls.hpp"

using fo::e2m1;
using fo::e4m3;
using fo::e8m0;

inline auto fp8_tensor(index_t rows, index_t cols, e4m3* codes, float* scale) {
  return fo::quantized<fo::tensor_scaled>(fo::matrix(codes, rows, cols), fo::vector(scale, 1));
}

inline auto fp8_rows(index_t rows, index_t cols, e4m3* codes, float* scales) {
  return fo::quantized<fo::row_scaled>(fo::matrix(codes, rows, cols), fo::vector(scales, rows));
}

inline auto fp8_blocks(index_t rows, index_t cols, e4m3* codes, float* scales) {
  using mode = fo::block_scaled<1, 128>;
  const index_t count = fo::scale_count<mode, fo::scale_layout::transposed>(rows, cols);
  return fo::quantized<mode, fo::scale_layout::transposed>(fo::matrix(codes, rows, cols), fo::vector(scales, count));
}

inline auto fp8_tiles(index_t rows, index_t cols, e4m3* codes, float* scales) {
  using mode = fo::block_scaled<128, 128>;
  const index_t count = fo::scale_count<mode, fo::scale_layout::padded>(rows, cols);
  return fo::quantized<mode, fo::scale_layout::padded>(fo::matrix(codes, rows, cols), fo::vector(scales, count));
}

template <class Mode, class T>
auto swizzled(index_t rows, index_t cols, T* codes, typename Mode::scale_type* scales,
              const typename Mode::options& options = {}) {
  const index_t count = fo::scale_count<Mode, fo::scale_layout::swizzled>(rows, cols);
  return fo::quantized<Mode, fo::scale_layout::swizzled>(fo::matrix(codes, rows, cols), fo::vector(scales, count),
                                                         options);
}
