#include <fusedops/ops/norm/layer_norm.hpp>
#include <fusedops/ops/norm/rms_norm.hpp>

#include "calls.hpp"

extern "C" {

const char* rms_norm(const setting* on, index_t rows, index_t cols, bf16* x, bf16* w, bf16* y, float* rstd) {
  return report(fo::rms_norm(on->context(), fo::matrix(x, rows, cols), fo::vector(w, cols), fo::matrix(y, rows, cols),
                             {.eps = norm_eps, .rstd = fo::vector(rstd, rows)}));
}

const char* rms_norm_backward(const setting* on, index_t rows, index_t cols, bf16* dy, bf16* x, bf16* w, float* rstd,
                              bf16* dx, bf16* dw) {
  return report(fo::rms_norm_backward(on->context(), fo::matrix(dy, rows, cols), fo::matrix(x, rows, cols),
                                      fo::vector(w, cols), fo::vector(rstd, rows), fo::matrix(dx, rows, cols),
                                      fo::vector(dw, cols)));
}

const char* add_rms_norm(const setting* on, index_t rows, index_t cols, bf16* x, bf16* residual, bf16* w, bf16* sum,
                         bf16* y, float* rstd) {
  const auto input =
      fo::add_residual(fo::matrix(x, rows, cols), fo::matrix(residual, rows, cols), fo::matrix(sum, rows, cols));
  return report(fo::rms_norm(on->context(), input, fo::vector(w, cols), fo::matrix(y, rows, cols),
                             {.eps = norm_eps, .rstd = fo::vector(rstd, rows)}));
}

const char* add_rms_norm_backward(const setting* on, index_t rows, index_t cols, bf16* dy, bf16* dsum, bf16* x, bf16* w,
                                  float* rstd, bf16* dx, bf16* dw) {
  const auto gradient = fo::with_residual_grad(fo::matrix(dy, rows, cols), fo::matrix(dsum, rows, cols));
  return report(fo::rms_norm_backward(on->context(), gradient, fo::matrix(x, rows, cols), fo::vector(w, cols),
                                      fo::vector(rstd, rows), fo::matrix(dx, rows, cols), fo::vector(dw, cols)));
}

const char* layer_norm(const setting* on, index_t rows, index_t cols, bf16* x, bf16* w, bf16* b, bf16* y, float* mean,
                       float* rstd) {
  return report(fo::layer_norm(on->context(), fo::matrix(x, rows, cols), fo::vector(w, cols), fo::vector(b, cols),
                               fo::matrix(y, rows, cols),
                               {.eps = norm_eps, .mean = fo::vector(mean, rows), .rstd = fo::vector(rstd, rows)}));
}

const char* layer_norm_backward(const setting* on, index_t rows, index_t cols, bf16* dy, bf16* x, bf16* w, float* mean,
                                float* rstd, bf16* dx, bf16* dw, bf16* db) {
  return report(fo::layer_norm_backward(on->context(), fo::matrix(dy, rows, cols), fo::matrix(x, rows, cols),
                                        fo::vector(w, cols), fo::vector(mean, rows), fo::vector(rstd, rows),
                                        fo::matrix(dx, rows, cols), fo::vector(dw, cols), fo::vector(db, cols)));
}
}
