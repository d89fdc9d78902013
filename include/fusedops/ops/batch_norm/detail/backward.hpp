// With g = dy where the ReLU let a value through and else 0, d = x - mean, and sums over the channel's n elements:
//
//   dbias = sum(g)    dweight = rstd * sum(g d)    dx = weight * rstd * (g - sum(g) / n - d * rstd^2 * sum(g d) / n)
//
// In evaluation the statistics do not depend on x, and dx = weight * rstd * g.
#pragma once

#include "../../../device/channels/channel_map.hpp"
#include "../../../device/channels/channel_sums.hpp"
#include "exchange.hpp"
#include "normalizer.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

struct gradient_sums {
  using partial = floats<2>;

  FUSEDOPS_DEVICE static partial join(const partial& a, const partial& b) { return {{a[0] + b[0], a[1] + b[1]}}; }
};

/// What both passes read.
template <class DY, class X, class W, class B>
struct batch_norm_backward_inputs {
  planes_view<const DY> dy;
  planes_view<const X> x;
  weight_and_bias<W, B> parameters;
  const float* mean;
  const float* rstd;
  bool relu;

  FUSEDOPS_DEVICE affine_terms forward_terms(int channel) const {
    return parameters.terms(channel, mean[channel], rstd[channel]);
  }
};

/// With `GateFromY` it also writes g, which the second pass then reads in place of dy and y. Without, `Y` is `X`.
template <class DY, class X, class W, class B, class Y, bool GateFromY>
struct gradient_sums_formula {
  static constexpr int pack_size = pack_size_for<DY, X, Y>();
  static constexpr int line_bytes = pack_size * (bytes_of<DY> + bytes_of<X> + (GateFromY ? bytes_of<Y> : 0));
  using rule = gradient_sums;
  using terms = affine_terms;

  batch_norm_backward_inputs<DY, X, W, B> in;
  planes_view<const Y> y;
  planes_view<DY> dresidual;

  [[nodiscard]] channel_survey survey() const {
    return GateFromY ? survey_of(pack_size, in.x, in.dy, y, dresidual) : survey_of(pack_size, in.x, in.dy);
  }

  template <class Batch>
  class running {
   public:
    template <class Tile>
    FUSEDOPS_DEVICE running(const gradient_sums_formula& formula, const Tile& tile, int table_offset)
        : formula_(formula),
          normalize_(tile.look_up(table_offset, [&](int channel) { return formula.in.forward_terms(channel); })) {}

    /// Elements that do not exist have dy = 0, and so add nothing.
    FUSEDOPS_DEVICE void add(const Batch& batch) {
      const auto dys = batch.load(formula_.in.dy);
      const auto xs = batch.load(formula_.in.x);
      [[maybe_unused]] const auto ys = batch.template load_if<GateFromY>(formula_.y);
      FUSEDOPS_UNROLL
      for (int line = 0; line < Batch::lines; ++line) {
        floats<pack_size> g = batch.values(dys, line);
        const floats<pack_size> x = batch.values(xs, line);
        [[maybe_unused]] floats<pack_size> outputs{};
        if constexpr (GateFromY) outputs = batch.values(ys, line);
        FUSEDOPS_UNROLL
        for (int i = 0; i < pack_size; ++i) {
          g[i] =
              GateFromY ? relu_gated(true, outputs[i], g[i]) : relu_gated(formula_.in.relu, normalize_[i](x[i]), g[i]);
          sum_[i] += g[i];
          weighted_[i] = multiply_add(g[i], x[i] - normalize_[i].mean, weighted_[i]);
        }
        if constexpr (GateFromY) batch.store(formula_.dresidual, line, g);
      }
    }

    FUSEDOPS_DEVICE gradient_sums::partial partial(int i) const { return {{sum_[i], weighted_[i]}}; }

   private:
    const gradient_sums_formula& formula_;
    pack_terms<affine_terms, pack_size> normalize_;
    floats<pack_size> sum_{};
    floats<pack_size> weighted_{};
  };
};

/// `dweight` and `dbias` may be null.
template <class DW, class DB>
struct leave_gradient_sums {
  sums_buffer<float> sums;
  index_t count;
  const float* rstd;
  DW* dweight;
  DB* dbias;
  bool accumulate;

  FUSEDOPS_DEVICE void operator()(index_t channel, const gradient_sums::partial& total) const {
    // Without elements the gradient is zero, even if eps = 0 has made the rstd infinite.
    if (dweight != nullptr) write(dweight[channel], count == 0 ? 0 : total[1] * rstd[channel]);
    if (dbias != nullptr) write(dbias[channel], total[0]);
    sums.at(0, channel) = total[0];
    sums.at(1, channel) = total[1];
  }
  FUSEDOPS_DEVICE void once() const { sums.set_count(count); }

 private:
  template <class T>
  FUSEDOPS_DEVICE void write(T& place, float value) const {
    place = T(accumulate ? static_cast<float>(place) + value : value);
  }
};

template <class DY, class X, class W, class B, class DX>
struct input_gradient_formula {
  static constexpr int pack_size = pack_size_for<DY, X, DX>();
  static constexpr int line_bytes = pack_size * (bytes_of<DY> + bytes_of<X>);

  struct terms {
    affine_terms normalize;
    float mean_gradient;
    float slope;
  };

  batch_norm_backward_inputs<DY, X, W, B> in;
  sums_buffer<const float> sums;
  planes_view<DX> dx;
  bool training;

  [[nodiscard]] channel_survey survey() const { return survey_of(pack_size, in.x, in.dy, dx); }

  template <class Batch, class Tile>
  FUSEDOPS_DEVICE void operator()(const Batch& batch, const Tile& tile) const {
    const auto dys = batch.load(in.dy);
    const auto xs = batch.load(in.x);
    const auto own = tile.look_up(0, [&](int channel) { return terms_of(channel); });
    FUSEDOPS_UNROLL
    for (int line = 0; line < Batch::lines; ++line) {
      floats<pack_size> values = batch.values(dys, line);
      const floats<pack_size> x = batch.values(xs, line);
      FUSEDOPS_UNROLL
      for (int i = 0; i < pack_size; ++i) {
        const affine_terms& normalize = own[i].normalize;
        float g = relu_gated(in.relu, normalize(x[i]), values[i]) - own[i].mean_gradient;
        // A slope of zero would not do for evaluation: it would let a NaN in x through.
        if (training) g = multiply_add(normalize.mean - x[i], own[i].slope, g);
        values[i] = g * normalize.scale;
      }
      batch.store(dx, line, values);
    }
  }

 private:
  FUSEDOPS_DEVICE terms terms_of(int channel) const {
    const float rstd = in.rstd[channel];
    const float sum = training ? sums.at(0, channel) : 0;
    const float weighted = training ? sums.at(1, channel) : 0;
    const affine_terms normalize = in.forward_terms(channel);
    // Last, or the other loads would start only when its digits have arrived.
    const float count = training ? sums.count() : 1;
    return {normalize, divide(sum, count), divide(weighted, count) * rstd * rstd};
  }
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
