// Takes a warpgroup's sums to the epilogue's strip. Where nothing is left to compute, the copy engine stores that
// while the next tile is multiplied.
#pragma once

#include "block.hpp"

#if defined(FUSEDOPS_BACKEND_CUDA)
FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

template <class Product>
class sum_storer {
 public:
  using block_type = hopper_block<Product>;
  using out_type = typename Product::epilogue_type::value_type;

  /// Made before the products, which hide its loads.
  FUSEDOPS_DEVICE sum_storer(const block_type& block, int group, const product_tile& tile)
      : block_(block),
        tile_(tile),
        group_(group),
        factor_(block.work.epilogue.factor(tile)),
        bias_{block.work.epilogue.bias_of(first_col() + own_col()),
              block.work.epilogue.bias_of(first_col() + own_col() + 8)} {}

  FUSEDOPS_DEVICE void store(const float* sums) const {
    if (first_col() >= block_.work.schedule.cols) return;
    const bool by_threads = Product::epilogue_type::is_activated || block_.plan.route == sum_route::threads;
    const int place = block_.parking(group_);
    FUSEDOPS_NO_UNROLL
    for (int top = 0; top < tile_.rows; top += block_.plan.parked_rows) {
      const int bottom = smaller(top + block_.plan.parked_rows, tile_.rows);
      if (thread() == 0) await_box_reads<0>();
      sync_some<warpgroup_threads>(1 + group_);
      if (by_threads) {
        park<float>(place, top, bottom, sums);
      } else {
        park<out_type>(place, top, bottom, sums);
        fence_for_engines();
      }
      sync_some<warpgroup_threads>(1 + group_);
      if (by_threads) {
        const strip parked{place, block_.work.epilogue.first_row(tile_) + top, bottom - top, first_col()};
        block_.work.epilogue.template drain<warpgroup_threads>(parked, thread());
      } else if (thread() == 0) {
        start_engine(place, top, bottom);
      }
    }
  }

  /// Shared memory must outlive the engine's reads.
  FUSEDOPS_DEVICE static void finish() {
    if (thread() == 0) await_box_reads<0>();
  }

 private:
  FUSEDOPS_DEVICE static int thread() { return device::thread_index() % warpgroup_threads; }
  FUSEDOPS_DEVICE static int own_col() { return thread() / 32 * 16 + thread() % 32 / 4; }
  FUSEDOPS_DEVICE int first_col() const { return tile_.first_col + group_ * panel_rows; }

  template <class T>
  FUSEDOPS_DEVICE void park(int place, int top, int bottom, const float* sums) const {
    using layout = strip_layout<T>;
    FUSEDOPS_UNROLL
    for (int first = 0; first < block_type::most_rows; first += layout::box_rows) {
      if (first < top || first >= bottom) continue;
      FUSEDOPS_UNROLL
      for (int row = first; row < first + layout::box_rows; row += 16) {
        park_sixteen_rows<T>(place + (first - top) * layout::row_bytes + (row - first) * 128, sums + row / 2);
      }
    }
  }

  template <class T>
  FUSEDOPS_DEVICE void park_sixteen_rows(int place, const float* sums) const {
    using layout = strip_layout<T>;
    const int lane = thread() % 32;
    floats<8> values;
    FUSEDOPS_UNROLL
    for (int i = 0; i < 8; ++i) values[i] = multiply_add(sums[i], factor_, bias_[i / 2 % 2]);
    if constexpr (std::is_same_v<T, float>) {
      FUSEDOPS_UNROLL
      for (int i = 0; i < 8; ++i) {
        const int offset = layout::offset(2 * (lane % 4) + i % 2, own_col() + 8 * (i / 2 % 2));
        *at_place<float>(place + offset + i / 4 * 8 * 128) = values[i];
      }
    } else {
      const int offset = layout::offset(lane / 16 * 8 + lane % 8, thread() / 32 * 16 + lane / 8 % 2 * 8);
      store_matrices_transposed(place + offset, bit_cast<words<4>>(to_pack<T>(values)));
    }
  }

  FUSEDOPS_DEVICE void start_engine(int place, int top, int bottom) const {
    using layout = strip_layout<out_type>;
    const int matrix = block_.work.epilogue.group_rows == 0 ? 0 : tile_.group;
    FUSEDOPS_NO_UNROLL
    for (int row = top; row < bottom; row += layout::box_rows) {
      FUSEDOPS_UNROLL
      for (int col = 0; col < layout::cols; col += layout::box_cols, place += layout::box_bytes) {
        const box_position at =
            box_at<layout::box_rows>(matrix, tile_.first_row + row, tile_.first_row + bottom, first_col() + col);
        if (std::is_same_v<out_type, float> && block_.plan.route == sum_route::engine_adds) {
          add_box(block_.plan.c, at, place);
        } else {
          store_box(block_.plan.c, at, place);
        }
      }
    }
    commit_box_stores();
  }

  const block_type& block_;
  const product_tile& tile_;
  int group_;
  float factor_;
  float bias_[2];
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
#endif
