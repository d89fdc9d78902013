// The buffers that lie between the stages. Ranks send them to each other, so their format is documented.
#pragma once

#include "../../../device/math.hpp"
#include "../arguments.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// Rows of one float for each channel, and then the count's digits, lowest first.
template <class Float, int Rows>
struct exchange_buffer {
  /// The digits of 4096 ranks add up exactly.
  static constexpr int digit_bits = 12;

  Float* data;
  index_t channels;

  FUSEDOPS_DEVICE Float& at(int row, index_t channel) const { return data[row * channels + channel]; }

  FUSEDOPS_DEVICE void set_count(index_t count) const {
    FUSEDOPS_UNROLL
    for (int i = 0; i < count_digits; ++i) {
      at(Rows, i) = static_cast<float>(static_cast<int>(count >> (i * digit_bits) & ((1 << digit_bits) - 1)));
    }
  }

  FUSEDOPS_DEVICE float count() const {
    float total = 0;
    FUSEDOPS_UNROLL
    for (int i = count_digits - 1; i >= 0; --i) total = multiply_add(total, 1 << digit_bits, at(Rows, i));
    return total;
  }
};

/// The mean, what its rounding left out, and the sum of squared deviations.
template <class Float>
using statistics_buffer = exchange_buffer<Float, 3>;

/// The sums of dy and of dy * (x - mean).
template <class Float>
using sums_buffer = exchange_buffer<Float, 2>;

}  // namespace detail
FUSEDOPS_END_NAMESPACE
