#include <fusedops/ops/dropout/dropout.hpp>

#include "calls.hpp"

namespace {

/// `key` holds the seed and the offset on the device.
fo::dropout_options options_for(const std::uint64_t* key) { return {.probability = 0.125F, .key = {.on_device = key}}; }

}  // namespace

extern "C" {

const char* dropout(const setting* on, index_t rows, index_t cols, std::uint64_t* key, bf16* x, bf16* y) {
  return report(fo::dropout(on->context(), fo::matrix(x, rows, cols), fo::matrix(y, rows, cols), options_for(key)));
}

const char* dropout_backward(const setting* on, index_t rows, index_t cols, std::uint64_t* key, bf16* dy, bf16* dx) {
  return report(
      fo::dropout_backward(on->context(), fo::matrix(dy, rows, cols), fo::matrix(dx, rows, cols), options_for(key)));
}

const char* bias_dropout_residual(const setting* on, index_t rows, index_t cols, std::uint64_t* key, bf16* x,
                                  bf16* bias, bf16* residual, bf16* y) {
  return report(fo::bias_dropout_residual(on->context(), fo::matrix(x, rows, cols), fo::vector(bias, cols),
                                          fo::matrix(residual, rows, cols), fo::matrix(y, rows, cols),
                                          options_for(key)));
}
}
