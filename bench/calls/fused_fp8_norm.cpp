#include <fusedops/ops/norm/rms_norm.hpp>

#include "quantized.hpp"

extern "C" {

const char* add_rms_norm_fp8_1x128(const setting* on, index_t rows, index_t cols, bf16* x, bf16* residual, bf16* w,
                                   e4m3* codes, float* scales, bf16* sum, float* rstd) {
  const auto input =
      fo::add_residual(fo::matrix(x, rows, cols), fo::matrix(residual, rows, cols), fo::matrix(sum, rows, cols));
  return report(fo::rms_norm(on->context(), input, fo::vector(w, cols), fp8_blocks(rows, cols, codes, scales),
                             {.eps = norm_eps, .rstd = fo::vector(rstd, rows)}));
}

const char* rms_norm_fp8_per_row(const setting* on, index_t rows, index_t cols, bf16* x, bf16* w, e4m3* codes,
                                 float* scales, float* rstd) {
  return report(fo::rms_norm(on->context(), fo::matrix(x, rows, cols), fo::vector(w, cols),
                             fp8_rows(rows, cols, codes, scales), {.eps = norm_eps, .rstd = fo::vector(rstd, rows)}));
}
}
