#pragma once

#include <fusedops/ops/softmax/log_softmax.hpp>
#include <fusedops/ops/softmax/softmax.hpp>
#include <type_traits>

#include "call.hpp"

namespace glue {

/// `scores` is a contiguous tensor, and so still has its axes.
template <class T>
fo::softmax_options softmax_options(double scale, const window_numbers& window, const output<T>& scores) {
  return {static_cast<float>(scale), window.get(), scores.shape[2], scores.rows() == 0 ? 1 : scores.shape[1]};
}

/// `Mask` is void without one.
template <bool Log, class X, class Mask>
struct softmax {
  input<X> x;
  input<Mask> mask;
  output<X> y;
  double scale;
  window_numbers window;

  fo::status operator()(const pass& how) const {
    if constexpr (Log) {
      return GLUE_RUN(how, log_softmax, source(), y.matrix(), softmax_options(scale, window, y));
    } else {
      return GLUE_RUN(how, softmax, source(), y.matrix(), softmax_options(scale, window, y));
    }
  }

  [[nodiscard]] auto source() const {
    if constexpr (std::is_void_v<Mask>) {
      return x.matrix();
    } else {
      return fo::masked(x.matrix(), mask.heads_first());
    }
  }
};

template <bool Log, class X>
struct softmax_backward {
  input<X> dy, y;
  output<X> dx;
  double scale;
  window_numbers window;

  fo::status operator()(const pass& how) const {
    const fo::softmax_options options = softmax_options(scale, window, dx);
    if constexpr (Log) {
      return GLUE_RUN(how, log_softmax_backward, dy.matrix(), y.matrix(), dx.matrix(), options);
    } else {
      return GLUE_RUN(how, softmax_backward, dy.matrix(), y.matrix(), dx.matrix(), options);
    }
  }
};

}  // namespace glue
