#include "batch_norm.hpp"

extern "C" {

const char* batch_norm_nhwc(const setting* on, index_t batch, index_t channels, index_t size, index_t training, bf16* x,
                            bf16* residual, float* w, float* b, float* statistics, bf16* y) {
  const auto view = [&](bf16* data) { return fo::matrix(data, batch * size, channels); };
  return relu_forward(on, view, channels, training, x, residual, w, b, statistics, y);
}

const char* batch_norm_backward_nhwc(const setting* on, index_t batch, index_t channels, index_t size, bf16* dy,
                                     bf16* x, bf16* y, float* w, float* b, float* mean, float* rstd, bf16* dx,
                                     float* dw, float* db, bf16* dresidual) {
  const auto view = [&](bf16* data) { return fo::matrix(data, batch * size, channels); };
  return relu_backward(on, view, channels, dy, x, y, w, b, mean, rstd, dx, dw, db, dresidual);
}
}
