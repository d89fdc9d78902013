// Each channel's mean and variance, with Welford's accuracy at three operations an element.
//
// A thread sums d = x - center and d^2, and after each batch of lines moves the center to its mean so far. So the sums
// never cancel by more than one batch's length, whatever the mean is and wherever an outlier lies. Threads, blocks and
// ranks are then joined by Chan's formula. A mean is kept as two floats, or its rounding would pass for variance.
#pragma once

#include "../../../device/channels/channel_sums.hpp"
#include "exchange.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

struct moments {
  using partial = floats<4>;
  static constexpr int count = 0;
  static constexpr int mean = 1;
  static constexpr int mean_rest = 2;
  static constexpr int squares = 3;  ///< the sum of squared deviations from the mean

  FUSEDOPS_DEVICE static float per_element(float total_count) { return fast_reciprocal(larger(total_count, 1.0F)); }

  FUSEDOPS_DEVICE static partial join(const partial& a, const partial& b) {
    // Starting from the heavier one keeps the step short, and returns it unchanged if the other is empty.
    const bool starts_at_b = b[count] > a[count];
    const float start = starts_at_b ? b[mean] : a[mean];
    const float start_rest = starts_at_b ? b[mean_rest] : a[mean_rest];
    const float heavier = starts_at_b ? b[count] : a[count];
    const float signed_lighter = starts_at_b ? -a[count] : b[count];
    const float total = a[count] + b[count];
    const float distance = (b[mean] - a[mean]) + (b[mean_rest] - a[mean_rest]);
    const float step = distance * (signed_lighter * per_element(total));
    const float offset = start_rest + step;
    const float joined = start + offset;
    return {{total, joined, offset - (joined - start),
             multiply_add(std::fabs(step * distance), heavier, a[squares] + b[squares])}};
  }
};

template <class X>
struct statistics_formula {
  static constexpr int pack_size = pack_size_for<X>();
  static constexpr int line_bytes = pack_size * bytes_of<X>;
  using rule = moments;
  using terms = none_t;

  planes_view<const X> x;

  [[nodiscard]] channel_survey survey() const { return survey_of(pack_size, x); }

  template <class Batch>
  class running {
   public:
    template <class Tile>
    FUSEDOPS_DEVICE running(const statistics_formula& formula, const Tile& /*tile*/, int /*table_offset*/)
        : x_(formula.x) {}

    FUSEDOPS_DEVICE void add(const Batch& batch) {
      const auto loads = batch.load(x_);
      FUSEDOPS_UNROLL
      for (int line = 0; line < Batch::lines; ++line) {
        if (batch.has(line)) add_line(batch.values(loads, line), batch.count(line), Batch::is_ragged || line == 0);
      }
      FUSEDOPS_UNROLL
      for (int i = 0; i < pack_size; ++i) move_center(i);
    }

    FUSEDOPS_DEVICE moments::partial partial(int i) const {
      const float rest = sum_[i] * moments::per_element(count(i));
      const float squares = multiply_add(-rest, sum_[i], squares_[i]);
      return {{count(i), center_[i], rest, squares < 0 ? 0 : squares}};
    }

   private:
    static constexpr int counts = Batch::is_ragged ? pack_size : 1;

    FUSEDOPS_DEVICE float count(int i) const { return count_[i % counts]; }

    FUSEDOPS_DEVICE void add_line(const floats<pack_size>& values, int existing, bool may_be_first) {
      FUSEDOPS_UNROLL
      for (int i = 0; i < pack_size; ++i) {
        if (may_be_first && count(i) == 0) center_[i] = values[i];
        const float deviation = !Batch::is_ragged || i < existing ? values[i] - center_[i] : 0;
        sum_[i] += deviation;
        squares_[i] = multiply_add(deviation, deviation, squares_[i]);
      }
      FUSEDOPS_UNROLL
      for (int i = 0; i < counts; ++i) count_[i] += !Batch::is_ragged || i < existing ? 1.0F : 0.0F;
    }

    FUSEDOPS_DEVICE void move_center(int i) {
      const float moved = multiply_add(sum_[i], moments::per_element(count(i)), center_[i]);
      const float step = moved - center_[i];
      const float moved_sum = multiply_add(-count(i), step, sum_[i]);
      squares_[i] = multiply_add(-step, sum_[i] + moved_sum, squares_[i]);
      sum_[i] = moved_sum;
      center_[i] = moved;
    }

    const planes_view<const X>& x_;
    floats<counts> count_{};
    floats<pack_size> center_{};
    floats<pack_size> sum_{};
    floats<pack_size> squares_{};
  };
};

/// The ranks' statistics, a row each, as partials.
struct gathered_statistics {
  using rule = moments;

  const float* data;
  index_t count;
  index_t stride;
  index_t channels;

  FUSEDOPS_DEVICE moments::partial load(index_t channel, index_t rank) const {
    const statistics_buffer<const float> own{data + rank * stride, channels};
    return {{own.count(), own.at(0, channel), own.at(1, channel), own.at(2, channel)}};
  }
};

struct leave_statistics {
  statistics_buffer<float> statistics;
  index_t count;

  FUSEDOPS_DEVICE void operator()(index_t channel, const moments::partial& total) const {
    statistics.at(0, channel) = total[moments::mean];
    statistics.at(1, channel) = total[moments::mean_rest];
    statistics.at(2, channel) = total[moments::squares];
  }
  FUSEDOPS_DEVICE void once() const { statistics.set_count(count); }
};

FUSEDOPS_DEVICE float rstd_of(float variance, float eps) { return fast_rsqrt(variance + eps); }

/// Makes the batch's mean and rstd, and moves the running statistics. Each pointer may be null.
struct conclude_statistics {
  float* mean;
  float* rstd;
  float* running_mean;
  float* running_var;
  scalar momentum;
  float eps;

  FUSEDOPS_DEVICE void operator()(index_t channel, const moments::partial& total) const {
    const float count = total[moments::count];
    // All loads come before the first store, so that they wait together.
    const float weight = momentum.get();
    const float old_mean = running_mean != nullptr ? running_mean[channel] : 0;
    const float old_var = running_var != nullptr ? running_var[channel] : 0;
    const auto moved = [&](float old, float now) { return multiply_add(weight, now, (1 - weight) * old); };
    if (mean != nullptr) mean[channel] = total[moments::mean];
    if (rstd != nullptr) rstd[channel] = rstd_of(divide(total[moments::squares], larger(count, 1.0F)), eps);
    if (count == 0) return;
    if (running_mean != nullptr) running_mean[channel] = moved(old_mean, total[moments::mean]);
    if (running_var != nullptr) {
      running_var[channel] = moved(old_var, divide(total[moments::squares], larger(count - 1, 1.0F)));
    }
  }
  FUSEDOPS_DEVICE void once() const {}
};

/// What evaluation saves for backward. A thread has a channel.
struct save_running_statistics_kernel {
  static constexpr int max_threads = 256;

  const float* running_mean;
  const float* running_var;
  float* mean;
  float* rstd;
  index_t channels;
  float eps;

  FUSEDOPS_DEVICE void operator()(index_t block) const {
    const index_t channel = block * max_threads + device::thread_index();
    if (channel >= channels) return;
    if (mean != nullptr) mean[channel] = running_mean[channel];
    if (rstd != nullptr) rstd[channel] = rstd_of(running_var[channel], eps);
  }
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
