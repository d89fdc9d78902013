#pragma once

#include <fusedops/ops/activation/activate.hpp>
#include <fusedops/ops/activation/gated.hpp>

#include "result.hpp"

namespace glue {

template <bool Biased, class X, class B>
auto biased(const input<X>& x, const input<B>& bias) {
  if constexpr (Biased) {
    return fo::add_bias(x.matrix(), bias.vector());
  } else {
    return x.matrix();
  }
}

template <class F, bool Biased, class X, class B, class Y>
struct activate {
  input<X> x;
  input<B> bias;
  input<float> state;
  Y y;

  fo::status operator()(const pass& how) const {
    const auto source = biased<Biased>(x, bias);
    return y.use(how, x.cols(), state, [&](const auto& out) { return GLUE_RUN(how, activate, F{}, source, out); });
  }
};

template <class F, bool Biased, class X, class B>
struct activate_backward {
  input<X> dy, x;
  input<B> bias;
  output<X> dx;
  output<B> dbias;

  fo::status operator()(const pass& how) const {
    return GLUE_RUN_WITH_WORKSPACE(how, activate_backward, F{}, dy.matrix(), biased<Biased>(x, bias), gradients());
  }

  [[nodiscard]] auto gradients() const {
    if constexpr (Biased) {
      return fo::with_bias_grad(dx.matrix(), dbias.vector());
    } else {
      return dx.matrix();
    }
  }
};

/// Without `up`, `gate` holds both. Taking its halves here lets one library serve both forms.
template <class T>
struct gate_and_up {
  tensor<T> gate, up;

  [[nodiscard]] bool is_packed() const { return up.cols() == 0; }
  [[nodiscard]] index_t cols() const { return is_packed() ? gate.cols() / 2 : gate.cols(); }
  [[nodiscard]] auto first() const { return fo::matrix(gate.data, gate.rows(), cols(), gate.strides[2]); }
  [[nodiscard]] auto second() const {
    if (!is_packed()) return up.matrix();
    return fo::matrix(gate.data == nullptr ? nullptr : gate.data + cols(), gate.rows(), cols(), gate.strides[2]);
  }
};

template <class F, class X, class Y>
struct gated {
  gate_and_up<const X> x;
  input<float> state;
  Y y;

  fo::status operator()(const pass& how) const {
    return y.use(how, x.cols(), state,
                 [&](const auto& out) { return GLUE_RUN(how, gated, F{}, x.first(), x.second(), out); });
  }
};

template <class F, class X>
struct gated_backward {
  input<X> dy;
  gate_and_up<const X> x;
  gate_and_up<X> dx;

  fo::status operator()(const pass& how) const {
    return GLUE_RUN(how, gated_backward, F{}, dy.matrix(), x.first(), x.second(), dx.first(), dx.second());
  }
};

}  // namespace glue
