// A block-scaled FP8 matrix. fusedops reads scales in any layout, so they lie where cuBLASLt expects them.
#pragma once

#include <type_traits>

#include <fusedops/scaling/quantized.hpp>

#include "device.hpp"

namespace trainer {

using blocks_1x128 = fo::block_scaled<1, 128>;
using blocks_128x128 = fo::block_scaled<128, 128>;

template <class Code, class Mode>
struct fp8_matrix {
  using layout =
      std::conditional_t<std::is_same_v<Mode, blocks_1x128>, fo::scale_layout::transposed, fo::scale_layout::padded>;

  fo::matrix_view<Code> codes;
  float* scales;

  /// Products are fastest when rows start at multiples of 16 bytes.
  static fp8_matrix make(device& dev, index_t rows, index_t cols) {
    const index_t stride = (cols + 15) / 16 * 16;
    return {fo::matrix(dev.zeros<Code>(rows * stride).data, rows, cols, stride),
            dev.zeros<float>(fo::scale_count<Mode, layout>(rows, cols)).data};
  }

  /// A smaller matrix in the same memory. The layout depends on the shape, so it is no part of this one.
  [[nodiscard]] fp8_matrix resized(index_t rows, index_t cols) const {
    return {fo::matrix(codes.data, rows, cols, codes.stride), scales};
  }

  [[nodiscard]] auto view() const {
    return fo::quantized<Mode, layout>(codes,
                                       fo::vector(scales, fo::scale_count<Mode, layout>(codes.rows, codes.cols)));
  }
};

}  // namespace trainer
