#include <fusedops/ops/batch_norm/batch_norm.hpp>

#include "calls.hpp"

namespace {

/// A null residual is left out.
template <class ViewOf>
fo::status forward(const setting* on, ViewOf view, index_t channels, index_t training, index_t relu, double momentum,
                   float* x, float* residual, float* weight, float* bias, float* running, float* saved, float* y) {
  fo::batch_norm_options options;
  options.training = training != 0;
  options.relu = relu != 0;
  options.momentum = momentum;
  options.running_mean = fo::vector(running, channels);
  options.running_var = fo::vector(running + channels, channels);
  options.mean = fo::vector(saved, channels);
  options.rstd = fo::vector(saved + channels, channels);
  const auto run = [&](const auto& output) {
    return fo::batch_norm(on->context(), view(x), fo::vector(weight, channels), fo::vector(bias, channels), output,
                          options);
  };
  return residual == nullptr ? run(view(y)) : run(fo::plus_residual(view(y), view(residual)));
}

template <class ViewOf>
fo::status backward(const setting* on, ViewOf view, index_t channels, index_t training, index_t relu, float* dy,
                    float* x, float* y, float* weight, float* bias, float* saved, float* dx, float* dresidual,
                    float* dweight, float* dbias) {
  const auto vector = [&](float* data) { return fo::vector(data, channels); };
  const fo::batch_norm_backward_options options{training != 0, relu != 0};
  const auto run = [&](const auto& gradient) {
    return fo::batch_norm_backward(on->context(), gradient, view(x), vector(weight), vector(bias), vector(saved),
                                   vector(saved + channels), view(dx), vector(dweight), vector(dbias), options);
  };
  return dresidual == nullptr ? run(view(dy)) : run(fo::through_relu(view(dy), view(y), view(dresidual)));
}

template <class Call>
const char* in_layout(index_t channels_last, const fo::plane_extents& shape, Call call) {
  if (channels_last == 0) return report(call([&](float* data) { return fo::planes(data, shape); }));
  return report(call([&](float* data) { return fo::matrix(data, shape.batch * shape.size, shape.channels); }));
}

}  // namespace

extern "C" {

/// `running` is the mean and then the variance, and `saved` the mean and then the rstd.
const char* batch_norm(const setting* on, index_t channels_last, index_t batch, index_t channels, index_t size,
                       index_t training, index_t relu, double momentum, float* x, float* residual, float* weight,
                       float* bias, float* running, float* saved, float* y) {
  return in_layout(channels_last, {batch, channels, size}, [&](auto view) {
    return forward(on, view, channels, training, relu, momentum, x, residual, weight, bias, running, saved, y);
  });
}

const char* batch_norm_backward(const setting* on, index_t channels_last, index_t batch, index_t channels, index_t size,
                                index_t training, index_t relu, float* dy, float* x, float* y, float* weight,
                                float* bias, float* saved, float* dx, float* dresidual, float* dweight, float* dbias) {
  return in_layout(channels_last, {batch, channels, size}, [&](auto view) {
    return backward(on, view, channels, training, relu, dy, x, y, weight, bias, saved, dx, dresidual, dweight, dbias);
  });
}
}
