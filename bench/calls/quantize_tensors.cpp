#include <fusedops/ops/quantize/quantize.hpp>

#include "quantized.hpp"

extern "C" {

const char* fp8_delayed_cast_transpose(const setting* on, index_t rows, index_t cols, bf16* x, float* multiplier,
                                       e4m3* codes, e4m3* transposed_codes, float* scale, float* amax) {
  const auto delayed = [&](fo::matrix_view<e4m3> data) {
    return fo::quantized<fo::delayed_scaled>(data, fo::vector(scale, 1), {.multiplier = multiplier, .amax = amax});
  };
  const auto q = delayed(fo::matrix(codes, rows, cols));
  const auto qt = delayed(fo::matrix(transposed_codes, cols, rows));
  return report(fo::quantize(on->context(), fo::matrix(x, rows, cols), fo::both(q, fo::transposed(qt))));
}

const char* fp8_current(const setting* on, index_t rows, index_t cols, bf16* x, e4m3* codes, float* scale) {
  return report(fo::quantize(on->context(), fo::matrix(x, rows, cols), fp8_tensor(rows, cols, codes, scale)));
}

const char* fp8_per_row(const setting* on, index_t rows, index_t cols, bf16* x, e4m3* codes, float* scales) {
  return report(fo::quantize(on->context(), fo::matrix(x, rows, cols), fp8_rows(rows, cols, codes, scales)));
}
}
