#include <fusedops/ops/quantize/quantize.hpp>

#include "quantized.hpp"

extern "C" {

const char* mxfp8(const setting* on, index_t rows, index_t cols, bf16* x, e4m3* codes, e8m0* scales) {
  const auto q = swizzled<fo::mx_scaled<>>(rows, cols, codes, scales);
  return report(fo::quantize(on->context(), fo::matrix(x, rows, cols), q));
}

const char* mxfp8_both_directions(const setting* on, index_t rows, index_t cols, bf16* x, e4m3* codes, e8m0* scales,
                                  e4m3* column_codes, e8m0* column_scales) {
  const auto by_rows = swizzled<fo::mx_scaled<1, 32>>(rows, cols, codes, scales);
  const auto by_columns = swizzled<fo::mx_scaled<32, 1>>(rows, cols, column_codes, column_scales);
  return report(fo::quantize(on->context(), fo::matrix(x, rows, cols), fo::both(by_rows, by_columns)));
}
}
