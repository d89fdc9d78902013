#pragma once

#include <fusedops/ops/quantize/amax.hpp>
#include <fusedops/ops/quantize/dequantize.hpp>
#include <fusedops/ops/quantize/quantize.hpp>

#include "result.hpp"

namespace glue {

template <class X>
struct amax {
  input<X> x;
  output<float> largest;

  fo::status operator()(const pass& how) const { return GLUE_RUN(how, amax, x.matrix(), largest.data); }
};

template <class X, class Y>
struct quantize {
  input<X> x;
  input<float> state;
  Y y;

  fo::status operator()(const pass& how) const {
    return y.use(how, x.cols(), state,
                 [&](const auto& out) { return GLUE_RUN_WITH_WORKSPACE(how, quantize, x.matrix(), out); });
  }
};

template <class X, class T, class Mode>
struct quantize_both {
  input<X> x;
  output<T> codes;
  output<float> scales;
  output<T> transposed_codes;
  output<float> transposed_scales;

  fo::status operator()(const pass& how) const {
    const auto turned = fo::transposed(quantized<Mode>(transposed_codes, transposed_scales, x.rows()));
    return GLUE_RUN(how, quantize, x.matrix(), fo::both(quantized<Mode>(codes, scales, x.cols()), turned));
  }
};

template <class T, class Mode, class Y>
struct dequantize {
  input<T> codes;
  input<typename Mode::scale_type> scales;
  tensor<float> amax;  ///< only read
  output<Y> y;

  fo::status operator()(const pass& how) const {
    typename Mode::options options{};
    if constexpr (is_nvfp4<Mode>) options.amax = amax.data;
    return GLUE_RUN(how, dequantize, quantized<Mode>(codes, scales, y.cols(), options), y.matrix());
  }
};

}  // namespace glue
