#pragma once

#include <fusedops/ops/gemm/grouped_gemm.hpp>
#include <fusedops/ops/gemm/linear.hpp>

#include "result.hpp"

namespace glue {

template <class T, class WeightMode, class Y>
struct scaled_linear {
  input<T> x;
  input<float> x_scales;
  input<T> weight;
  input<float> weight_scales;
  input<Y> bias;
  output<Y> y;

  fo::status operator()(const pass& how) const {
    return GLUE_RUN(how, linear, quantized<fo::block_scaled<1, 128>>(x, x_scales, x.cols()),
                    quantized<WeightMode>(weight, weight_scales, weight.cols()), bias.vector(), y.matrix());
  }
};

template <bool Transposed, class X, class Size>
struct grouped_gemm {
  input<X> a, b;
  input<Size> group_sizes;
  output<X> c;

  fo::status operator()(const pass& how) const {
    fo::gemm_options options;
    options.zero_unused_rows = true;
    return GLUE_RUN_WITH_WORKSPACE(how, grouped_gemm, a.matrix(), factor(), group_sizes.vector(), c.matrix(), options);
  }

  [[nodiscard]] auto factor() const {
    if constexpr (Transposed) {
      return fo::transposed(b.matrix());
    } else {
      return b.matrix();
    }
  }
};

template <class X, class Size>
struct grouped_gemm_weight_grad {
  input<X> dy, x;
  input<Size> group_sizes;
  output<X> dweight;

  fo::status operator()(const pass& how) const {
    return GLUE_RUN_WITH_WORKSPACE(how, grouped_gemm_weight_grad, dy.matrix(), x.matrix(), group_sizes.vector(),
                                   dweight.matrix());
  }
};

}  // namespace glue
