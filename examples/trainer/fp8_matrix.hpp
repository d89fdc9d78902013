// A block-scaled FP8 matrix, with its scales where cuBLASLt expects them.
#pragma once

#include <type_traits>

#include <fusedops/scaling/quantized.hpp>

#include "device.hpp"

namespace trainer {

using blocks_1x128 = fo::block_scaled<1, 128>;
using blocks_128x128 = fo::block_scaled<128, 128>;

template <class Mode>
struct fp8_matrix {
  using layout =
      std::conditional_t<std::is_same_v<Mode, blocks_1x128>, fo::scale_layout::transposed, fo::scale_layout::padded>;

  fo::matrix_view<fo::e4m3> codes;
  float* scales;

  static index_t scale_count(index_t rows, index_t cols) { return fo::scale_count<Mode, layout>(rows, cols); }

  /// A smaller matrix in the same memory. The layout depends on the shape, so it is no part of this one.
  [[nodiscard]] fp8_matrix resized(index_t rows, index_t cols) const {
    return {fo::matrix(codes.data, rows, cols), scales};
  }

  [[nodiscard]] auto view() const {
    return fo::quantized<Mode, layout>(codes, fo::vector(scales, scale_count(codes.rows, codes.cols)));
  }
};

}  // namespace trainer
