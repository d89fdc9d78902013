#pragma once

#include <fusedops/ops/norm/layer_norm.hpp>
#include <fusedops/ops/norm/rms_norm.hpp>

#include "result.hpp"

namespace glue {

template <bool Centered, bool Adds, class X, class W, class Y>
struct norm {
  input<X> x, residual;
  input<W> weight, bias;
  input<float> state;
  Y y;
  output<X> sum;
  output<float> mean, rstd;
  double eps, zero_centered;

  fo::status operator()(const pass& how) const {
    return y.use(how, x.cols(), state, [&](const auto& out) { return write(how, out); });
  }

  [[nodiscard]] auto source() const {
    if constexpr (Adds) {
      return fo::add_residual(x.matrix(), residual.matrix(), sum.matrix());
    } else {
      return x.matrix();
    }
  }

  template <class Out>
  [[nodiscard]] fo::status write(const pass& how, const Out& out) const {
    if constexpr (Centered) {
      const fo::layer_norm_options options{static_cast<float>(eps), mean.vector(), rstd.vector(), zero_centered != 0};
      return GLUE_RUN(how, layer_norm, source(), weight.vector(), bias.vector(), out, options);
    } else {
      const fo::rms_norm_options options{static_cast<float>(eps), rstd.vector(), zero_centered != 0};
      return GLUE_RUN(how, rms_norm, source(), weight.vector(), out, options);
    }
  }
};

template <bool Centered, bool Adds, class X, class W>
struct norm_backward {
  input<X> dy, dsum, x;
  input<W> weight;
  input<float> mean, rstd;
  output<X> dx;
  output<W> dweight, dbias;
  double zero_centered;

  fo::status operator()(const pass& how) const {
    fo::norm_backward_options options;
    options.zero_centered_weight = zero_centered != 0;
    if constexpr (Centered) {
      return GLUE_RUN_WITH_WORKSPACE(how, layer_norm_backward, upstream(), x.matrix(), weight.vector(), mean.vector(),
                                     rstd.vector(), dx.matrix(), dweight.vector(), dbias.vector(), options);
    } else {
      return GLUE_RUN_WITH_WORKSPACE(how, rms_norm_backward, upstream(), x.matrix(), weight.vector(), rstd.vector(),
                                     dx.matrix(), dweight.vector(), options);
    }
  }

  [[nodiscard]] auto upstream() const {
    if constexpr (Adds) {
      return fo::with_residual_grad(dy.matrix(), dsum.matrix());
    } else {
      return dy.matrix();
    }
  }
};

}  // namespace glue
