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
      each_whole_pack<Threads>(parked, thread, part_sums,
                               [](float* to, int /*row*/, int /*col*/, const floats<4>& values) {
                                 store_aligned(to, to_pack<float>(values));
                               });
    } else if (!is_aligned) {
      drain_packs<Threads, false, 1>(parked, thread);
    } else if (!is_activated && accumulate) {
      drain_packs<Threads, true, 4>(parked, thread);
    } else {
      each_whole_pack<Threads>(parked, thread, c, [&](Out* to, int row, int col, const floats<pack_size>& values) {
        if (is_activated && unactivated.data != nullptr) {
          store_aligned(unactivated.data + (parked.first_row + row) * unactivated.stride + col, to_pack<Out>(values));
        }
        store_aligned(to, to_pack<Out>(activate(values)));
      });
    }
  }

 private:
  static constexpr int pack_size = pack_size_for<Out>();
  static constexpr int row_lanes = float_strip::cols / pack_size;

  /// The usual case. With a short depth it takes as long as the products, so it only steps a pointer.
  template <int Threads, class T, class Store>
  FUSEDOPS_DEVICE static void each_whole_pack(const strip& parked, int thread, const matrix_view<T>& output,
                                              Store store) {
    constexpr int size = 16 / bytes_of<T>;
    constexpr int lanes = float_strip::cols / size;
    const int in_strip = (thread & (lanes - 1)) * size;
    const int col = parked.first_col + in_strip;
    const int rows = col < output.cols ? parked.rows : 0;
    int row = thread / lanes;
    T* to = output.data + (parked.first_row + row) * output.stride + col;
    FUSEDOPS_NO_UNROLL
    for (; row < rows; row += Threads / lanes, to += Threads / lanes * output.stride) {
      store(to, row, col, read<size>(parked.place, row, in_strip));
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
        store(site(row), read<pack_size>(parked.place, smaller(row, parked.rows - 1), lane * pack_size), old[i]);
      }
    }
  }

  template <int Size>
  FUSEDOPS_DEVICE static floats<Size> read(int place, int row, int col) {
    floats<Size> values;
    FUSEDOPS_UNROLL
    for (int first = 0; first < Size; first += 4) {
      const words<4> part = load_words<4>(at_place<words<4>>(place + float_strip::offset(row, col + first)));
      FUSEDOPS_UNROLL
      for (int i = 0; i < 4; ++i) values[first + i] = bit_cast<float>(part.word[i]);
    }
    return values;
  }

  FUSEDOPS_DEVICE floats<pack_size> activate(floats<pack_size> values) const {
    if constexpr (is_activated) {
      FUSEDOPS_UNROLL
      for (float& value : values.value) value = f.value(value);
    }
    return values;
  }

  template <class Site>
  FUSEDOPS_DEVICE void store(const Site& at, floats<pack_size> values, const pack<Out, pack_size>& old) const {
    if constexpr (is_activated) {
      if (unactivated.data != nullptr) store_pack(unactivated, at, to_pack<Out>(values));
    } else {
      const floats<pack_size> before = to_floats(old);
      FUSEDOPS_UNROLL
      for (int i = 0; i < pack_size; ++i) values[i] += before[i];
    }
    store_pack(c, at, to_pack<Out>(activate(values)));
  }
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
