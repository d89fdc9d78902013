// What linear_cross_entropy adds to the products and the loss: the scale of its gradients, and the last rounding.
//
// The logits' gradient is stored in 16 bits. In a mean over T rows and V classes most of it is near 1 / (T V), which is
// 0 in f16. So it is stored without the mean and `grad_scale`, times a power of two that suits the dtype, and the two
// products apply the rest to their fp32 sums.
#pragma once

#include "cross_entropy_calls.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// A row's gradient is at most 2 + 2 z_loss |logsumexp|, and the logsumexp of f16 logits is less than 2^16.
template <class T>
float stored_gradient_scale(float z_loss) {
  const double largest = 2 + 0x1p17 * z_loss;
  float scale = std::is_same_v<T, f16> ? 0x1p14F : 1;
  while (scale > 1 && scale * largest > 0x1p15) scale /= 2;
  return scale;
}

/// Leaves the products' factor beside the count. Without a mean it gets no terms, and `labels.count` is null.
template <class Label>
struct counted_for_gradients {
  counted_labels<Label> labels;
  scalar grad_scale;
  float inverse_stored_scale;
  float* factor;

  FUSEDOPS_DEVICE float term(index_t row) const { return labels.term(row); }
  FUSEDOPS_DEVICE void finish(float sum) const {
    if (labels.count != nullptr) labels.finish(sum);
    // If all rows are ignored, their gradients are zeros and must stay so.
    *factor = divide(grad_scale.get() * inverse_stored_scale, larger(sum, 1.0F));
  }
};

/// result = sums, or result += sums. An element-wise formula.
template <class T>
struct rounded_sums {
  static constexpr int pack_size = pack_size_for<T>();
  static constexpr int lines = 1;

  matrix_view<const float> sums;
  matrix_view<T> result;
  bool accumulate;

  template <class Place>
  FUSEDOPS_DEVICE void operator()(const Place& place) const {
    const auto at = place.at(0);
    floats<pack_size> values = to_floats(load_pack(sums, at));
    if (accumulate) {
      const floats<pack_size> before = to_floats(load_pack(result, at));
      FUSEDOPS_UNROLL
      for (int i = 0; i < pack_size; ++i) values[i] += before[i];
    }
    store_pack(result, at, to_pack<T>(values));
  }
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
