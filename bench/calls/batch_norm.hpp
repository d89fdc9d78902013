// The entry points of both layouts. `statistics` holds the running mean and variance, and then the mean and rstd.
#pragma once

#include <fusedops/ops/batch_norm/batch_norm.hpp>

#include "calls.hpp"

/// A null residual is left out.
template <class ViewOf>
const char* relu_forward(const setting* on, ViewOf view, index_t channels, index_t training, bf16* x, bf16* residual,
                         float* w, float* b, float* statistics, bf16* y) {
  const auto vector = [&](float* data) { return fo::vector(data, channels); };
  fo::batch_norm_options options{training != 0, true, norm_eps};
  options.running_mean = vector(statistics);
  options.running_var = vector(statistics + channels);
  if (options.training) {
    options.mean = vector(statistics + 2 * channels);
    options.rstd = vector(statistics + 3 * channels);
  }
  const auto run = [&](const auto& output) {
    return report(fo::batch_norm(on->context(), view(x), vector(w), vector(b), output, options));
  };
  return residual == nullptr ? run(view(y)) : run(fo::plus_residual(view(y), view(residual)));
}

/// With a null `y` the gate comes from `x`.
template <class ViewOf>
const char* relu_backward(const setting* on, ViewOf view, index_t channels, bf16* dy, bf16* x, bf16* y, float* w,
                          float* b, float* mean, float* rstd, bf16* dx, float* dw, float* db, bf16* dresidual) {
  const auto vector = [&](float* data) { return fo::vector(data, channels); };
  const fo::batch_norm_backward_options options{true, true};
  const auto run = [&](const auto& gradient) {
    return report(fo::batch_norm_backward(on->context(), gradient, view(x), vector(w), vector(b), vector(mean),
                                          vector(rstd), view(dx), vector(dw), vector(db), options));
  };
  return y == nullptr ? run(view(dy)) : run(fo::through_relu(view(dy), view(y), view(dresidual)));
}
