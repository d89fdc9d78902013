// What both main loops do with their sums: c = f(sum * factor + bias), or c += sum * factor + bias.
//
// Lanes hold scattered sums. They scale them, add the bias, and park them in shared memory as a strip of 64 columns,
// from which whole packs of a row go to global memory.
#pragma once

#include "../../../device/pack_access.hpp"
#include "schedule.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// Boxes of 32 rows by 128 bytes, swizzled as Hopper's copy engine reads them. That also spreads them over the banks.
template <class T>
struct strip_layout {
  static constexpr int cols = 64;
  static constexpr int box_rows = 32;
  static constexpr int box_cols = 128 / bytes_of<T>;
  static constexpr int box_bytes = box_rows * 128;
  static constexpr int row_bytes = cols * bytes_of<T>;

  FUSEDOPS_DEVICE static int offset(int row, int col) {
    const int byte = col * bytes_of<T>;
    return (row & -box_rows) * row_bytes + (byte >> 7) * box_bytes + (row & 31) * 128 + ((byte & 127) ^ (row & 7) * 16);
  }
};
using float_strip = strip_layout<float>;

/// Rows of a parked strip, and where they go in the output.
struct strip {
  int place;
  index_t first_row;
  int rows;
  int first_col;
};

template <class Out, class Bias, class F>
struct product_epilogue {
  using value_type = Out;
  static constexpr bool is_activated = !std::is_same_v<F, none_t>;

  matrix_view<Out> c;
  matrix_view<Out> unactivated;  ///< null unless it is wanted
  matrix_view<float> part_sums;  ///< if not null, it takes the strips as they are, in place of `c`
  index_t group_rows;            ///< how far each group's result is below the one before, if each has its own
  const Bias* bias;
  scalar alpha;
  const float* tensor_scales[2];  ///< null unless they are applied here
  F f;
  bool accumulate;
  bool is_aligned;  ///< the outputs consist of whole, aligned packs

  /// An empty sum is 0, and the scale of an empty tensor was never written.
  FUSEDOPS_DEVICE float factor(const product_tile& tile) const {
    if (!tile.has_depth()) return 0;
    return tensor_scales[0] == nullptr ? alpha.get() : alpha.get() * (*tensor_scales[0] * *tensor_scales[1]);
  }

  FUSEDOPS_DEVICE float bias_of(int col) const {
    return bias != nullptr && col < c.cols ? static_cast<float>(bias[col]) : 0.0F;
  }

  FUSEDOPS_DEVICE index_t row_in(int group, int row) const { return row + group * group_rows; }

  /// `Threads` whole waves call it, after a barrier, on a strip of floats.
  template <int Threads>
  FUSEDOPS_DEVICE void drain(const strip& parked, int thread) const {
    if (!is_activated && part_sums.data != nullptr) {
      copy_strip<Threads>(parked, thread);
    } else if (is_aligned) {
      drain_packs<Threads, true, is_activated ? 1 : 4>(parked, thread);
    } else {
      drain_packs<Threads, false, 1>(parked, thread);
    }
  }

 private:
  static constexpr int pack_size = pack_size_for<Out>();
  static constexpr int row_lanes = float_strip::cols / pack_size;

  template <int Threads>
  FUSEDOPS_DEVICE void copy_strip(const strip& parked, int thread) const {
    constexpr int lanes = float_strip::cols / 4;
    const int col = thread % lanes * 4;
    FUSEDOPS_NO_UNROLL
    for (int row = thread / lanes; row < parked.rows; row += Threads / lanes) {
      store_words(part_sums.data + (parked.first_row + row) * part_sums.stride + parked.first_col + col,
                  load_words<4>(at_place<words<4>>(parked.place + float_strip::offset(row, col))));
    }
  }

  /// A batch of the old values is in flight at once.
  template <int Threads, bool Aligned, int Batch>
  FUSEDOPS_DEVICE void drain_packs(const strip& parked, int thread) const {
    constexpr int pass_rows = Threads / row_lanes;
    const int lane = thread % row_lanes;
    const auto site = [&](int row) {
      return site_at<pack_size, Aligned>(parked.first_row + row, row < parked.rows, parked.first_col + lane * pack_size,
                                         c.cols, lane, row_lanes);
    };
    FUSEDOPS_NO_UNROLL
    for (int top = 0; top < parked.rows; top += Batch * pass_rows) {
      pack<Out, pack_size> old[Batch] = {};
      FUSEDOPS_UNROLL
      for (int i = 0; i < Batch; ++i) {
        if (!is_activated && accumulate) old[i] = load_pack(c, site(top + i * pass_rows + thread / row_lanes));
      }
      FUSEDOPS_UNROLL
      for (int i = 0; i < Batch; ++i) {
        const int row = top + i * pass_rows + thread / row_lanes;
        store(site(row), read(parked.place, smaller(row, parked.rows - 1), lane * pack_size), old[i]);
      }
    }
  }

  FUSEDOPS_DEVICE static floats<pack_size> read(int place, int row, int col) {
    floats<pack_size> values;
    FUSEDOPS_UNROLL
    for (int first = 0; first < pack_size; first += 4) {
      const words<4> part = load_words<4>(at_place<words<4>>(place + float_strip::offset(row, col + first)));
      FUSEDOPS_UNROLL
      for (int i = 0; i < 4; ++i) values[first + i] = bit_cast<float>(part.word[i]);
    }
    return values;
  }

  template <class Site>
  FUSEDOPS_DEVICE void store(const Site& at, floats<pack_size> values, const pack<Out, pack_size>& old) const {
    if constexpr (is_activated) {
      if (unactivated.data != nullptr) store_pack(unactivated, at, to_pack<Out>(values));
      FUSEDOPS_UNROLL
      for (float& value : values.value) value = f.value(value);
    } else {
      const floats<pack_size> before = to_floats(old);
      FUSEDOPS_UNROLL
      for (int i = 0; i < pack_size; ++i) values[i] += before[i];
    }
    store_pack(c, at, to_pack<Out>(values));
  }
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
