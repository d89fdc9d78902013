// Sums down the columns, in two steps with a fixed order: each block leaves one partial row, and a second kernel adds
// those up.
#pragma once

#include "layout.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// `rows` partial rows for each of several sums. Rows are padded to whole packs.
struct partial_sums {
  float* data;  ///< null when nobody wants the sums
  index_t rows;
  index_t stride;

  FUSEDOPS_DEVICE float* row(int sum, index_t index) const { return data + (sum * rows + index) * stride; }
};

/// One thread's share of `Count` sums, in registers.
template <int Count, int Size, int Slots>
class column_sums {
 public:
  FUSEDOPS_DEVICE column_sums(const partial_sums& partials, index_t own_row) : partials_(partials), own_row_(own_row) {}

  /// `update(floats&)` adds to the running sums of the pack at `at`.
  template <class Site, class Update>
  FUSEDOPS_DEVICE void add(int sum, const Site& at, bool /*is_first_row*/, Update update) {
    update(sums_[sum * Slots + at.slot]);
  }

  /// Writes the block's partial rows. Several teams are first added up through shared memory at `offset`.
  template <class Walk>
  FUSEDOPS_DEVICE void finish(const row_layout& layout, Walk walk, int offset) {
    if (partials_.data == nullptr) return;
    walk.move_to(0, true);
    // Each turn takes the first entry and moves the rest up: registers have no run-time index, and unrolling this
    // loop would add a third to the kernel's compile time.
    FUSEDOPS_NO_UNROLL
    for (int entry = 0; entry < Count * Slots; ++entry) {
      const auto at = walk.at(entry % Slots);
      float* row = partials_.row(entry / Slots, own_row_);
      const auto own = to_pack<float>(sums_[0]);
      FUSEDOPS_UNROLL
      for (int i = 1; i < Count * Slots; ++i) sums_[i - 1] = sums_[i];
      if (layout.block_rows > 1) {
        device::sync_block();
        store_aligned(device::shared<floats<Size>>(offset + device::thread_index() * bytes_of<floats<Size>>), own);
        device::sync_block();
        add_teams(layout, offset, row, at.slot * layout.lanes * Size);
      } else if (at.count > 0) {
        store_aligned(row + at.col, own);
      }
    }
  }

 private:
  FUSEDOPS_DEVICE static void add_teams(const row_layout& layout, int offset, float* row, int first_col) {
    const int width = layout.lanes * Size;
    const float* values = device::shared<float>(offset, layout.threads * Size);
    FUSEDOPS_NO_UNROLL
    for (int i = device::thread_index(); i < smaller(width, layout.packs * Size - first_col); i += layout.threads) {
      float total = 0;
      FUSEDOPS_NO_UNROLL
      for (int place = i; place < layout.threads * Size; place += width) total += values[place];
      row[first_col + i] = total;
    }
  }

  const partial_sums& partials_;
  index_t own_row_;
  floats<Size> sums_[Count * Slots] = {};
};

/// For rows too wide for registers: the block, which is one team, keeps its sums in its partial rows.
template <int Count, int Size>
class column_sums<Count, Size, 0> {
 public:
  FUSEDOPS_DEVICE column_sums(const partial_sums& partials, index_t own_row) : partials_(partials), own_row_(own_row) {}

  template <class Site, class Update>
  FUSEDOPS_DEVICE void add(int sum, const Site& at, bool is_first_row, Update update) {
    if (partials_.data == nullptr) return;
    float* place = partials_.row(sum, own_row_) + at.col;
    floats<Size> sums{};
    if (!is_first_row) sums = to_floats(load_aligned<pack<float, Size>>(place));
    update(sums);
    store_aligned(place, to_pack<float>(sums));
  }

  template <class Walk>
  FUSEDOPS_DEVICE void finish(const row_layout& /*layout*/, const Walk& /*walk*/, int /*offset*/) const {}

 private:
  const partial_sums& partials_;
  index_t own_row_;
};

/// Adds up the partial rows of one or two sums. A block has 32 columns of one sum: each thread adds every 32nd row
/// of four columns, and then one thread a column adds those 32 values.
template <class First, class Second>
struct add_partials_kernel {
  static constexpr int max_threads = 256;
  static constexpr int block_cols = 32;
  static constexpr int groups = max_threads / (block_cols / 4);

  partial_sums partials;
  index_t cols;
  First* first;
  Second* second;
  bool accumulate;

  [[nodiscard]] launch_shape shape() const {
    const int sums = (first != nullptr ? 1 : 0) + (second != nullptr ? 1 : 0);
    return {sums * ceil_div(cols, block_cols), max_threads, groups * block_cols * bytes_of<float>};
  }

  FUSEDOPS_DEVICE void operator()(index_t block) const {
    const index_t tiles = ceil_div(cols, block_cols);
    const int sum = first == nullptr || block >= tiles ? 1 : 0;
    const index_t first_col = (block >= tiles ? block - tiles : block) * block_cols;
    const int thread = device::thread_index();
    const int own_col = 4 * (thread % (block_cols / 4));

    floats<4> own{};
    if (first_col + own_col < cols) {
      constexpr int batch = 4;
      FUSEDOPS_NO_UNROLL
      for (index_t row = thread / (block_cols / 4); row < partials.rows; row += index_t{batch} * groups) {
        FUSEDOPS_UNROLL
        for (int i = 0; i < batch; ++i) {
          const index_t next = row + index_t{i} * groups;
          pack<float, 4> loaded{};
          if (next < partials.rows)
            loaded = load_aligned<pack<float, 4>>(partials.row(sum, next) + first_col + own_col);
          const floats<4> values = to_floats(loaded);
          FUSEDOPS_UNROLL
          for (int j = 0; j < 4; ++j) own[j] += values[j];
        }
      }
    }
    float* by_group = device::shared<float>(0, groups * block_cols);
    store_aligned(by_group + index_t{4} * thread, to_pack<float>(own));
    device::sync_block();

    if (thread >= block_cols || first_col + thread >= cols) return;
    float total = 0;
    FUSEDOPS_UNROLL
    for (int group = 0; group < groups; ++group) total += by_group[group * block_cols + thread];
    if (sum == 0) {
      write(first[first_col + thread], total);
    } else {
      write(second[first_col + thread], total);
    }
  }

 private:
  template <class T>
  FUSEDOPS_DEVICE void write(T& place, float total) const {
    place = T(accumulate ? static_cast<float>(place) + total : total);
  }
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
