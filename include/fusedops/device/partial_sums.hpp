// The second step of sums across blocks: each block has left a partial row, and these are added in a fixed order.
#pragma once

#include "../arch/call.hpp"
#include "realign.hpp"

FUSEDOPS_BEGIN_NAMESPACE
// Not hidden: a public output holds one.
namespace detail {

/// `rows` partial rows for each of several sums. Rows are padded to whole packs.
struct partial_sums {
  float* data;  ///< null when nobody wants the sums
  index_t rows;
  index_t stride;

  FUSEDOPS_DEVICE float* row(int sum, index_t index) const { return data + (sum * rows + index) * stride; }
};

}  // namespace detail

namespace FUSEDOPS_DETAIL {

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

/// Room for one sum of `length` values.
inline partial_sums claim_partials(workspace_claims& claims, index_t rows, index_t length) {
  const index_t stride = round_up(length, 4);
  return {claims.take<float>(rows * stride), rows, stride};
}

template <class T, class Arch>
void add_partials(call<Arch>& op, const partial_sums& partials, vector_view<T> sum, bool accumulate) {
  const add_partials_kernel<T, T> add{partials, sum.size, sum.data, nullptr, accumulate};
  op.launch(add.shape(), add);
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
