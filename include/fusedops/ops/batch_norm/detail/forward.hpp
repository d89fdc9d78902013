// y = relu((x - mean) * rstd * weight + bias + residual)
#pragma once

#include "../../../device/channels/channel_map.hpp"
#include "normalizer.hpp"
#include "statistics.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// Without a residual, `Residual` is `X`.
template <class X, class W, class B, class Y, class Residual, bool HasResidual>
struct batch_norm_formula {
  static constexpr int pack_size = pack_size_for<X, Y, Residual>();
  static constexpr int line_bytes = pack_size * (bytes_of<X> + (HasResidual ? bytes_of<Residual> : 0));
  using terms = affine_terms;

  planes_view<const X> x;
  planes_view<const Residual> residual;
  planes_view<Y> y;
  weight_and_bias<W, B> parameters;
  const float* mean;
  const float* spread;  ///< the rstd in training, and else the variance
  float eps;
  bool training;
  bool relu;

  [[nodiscard]] channel_survey survey() const {
    return HasResidual ? survey_of(pack_size, x, y, residual) : survey_of(pack_size, x, y);
  }

  template <class Batch, class Tile>
  FUSEDOPS_DEVICE void operator()(const Batch& batch, const Tile& tile) const {
    const auto xs = batch.load(x);
    [[maybe_unused]] const auto residuals = batch.template load_if<HasResidual>(residual);
    const auto normalize = tile.look_up(0, [&](int channel) {
      const float own_spread = spread[channel];
      return parameters.terms(channel, mean[channel], training ? own_spread : rstd_of(own_spread, eps));
    });
    FUSEDOPS_UNROLL
    for (int line = 0; line < Batch::lines; ++line) {
      floats<pack_size> values = batch.values(xs, line);
      [[maybe_unused]] floats<pack_size> addends{};
      if constexpr (HasResidual) addends = batch.values(residuals, line);
      FUSEDOPS_UNROLL
      for (int i = 0; i < pack_size; ++i) {
        float value = normalize[i](values[i]);
        if constexpr (HasResidual) value += addends[i];
        values[i] = relu_gated(relu, value, value);
      }
      batch.store(y, line, values);
    }
  }
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
