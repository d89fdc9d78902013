// Takes a warpgroup's sums to the epilogue's strip, in rounds of as many rows as fit. Where nothing is left to compute,
// the copy engine stores the strip.
//
// The tensor cores idle until the sums are out of their registers. So a 16-bit result is only rounded at once: half of
// it is parked, half is held in registers, and both are sent off during the next tile's products.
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

  struct terms {
    float factor;
    float bias[2];

    /// Of a lane's eight sums in 16 rows.
    FUSEDOPS_DEVICE floats<8> applied(const float* sums) const {
      floats<8> values;
      FUSEDOPS_UNROLL
      for (int i = 0; i < 8; ++i) values[i] = multiply_add(sums[i], factor, bias[i / 2 % 2]);
      return values;
    }
  };

  /// `warp` counts the multiplying warps.
  FUSEDOPS_DEVICE sum_storer(const block_type& block, int warp) : block_(block), group_(warp / 4), warp_(warp % 4) {}

  FUSEDOPS_DEVICE terms terms_of(const product_tile& tile) const {
    const auto& epilogue = block_.work.epilogue;
    const int col = first_col(tile) + own_col();
    return {epilogue.factor(tile), {epilogue.bias_of(col), epilogue.bias_of(col + 8)}};
  }

  FUSEDOPS_DEVICE void store(const product_tile& tile, const terms& own, const float* sums) {
    if (first_col(tile) >= block_.work.schedule.cols) return;
    const bool by_threads = Product::epilogue_type::is_activated || block_.plan.route == sum_route::threads;
    if constexpr (can_defer) {
      if (!by_threads) return defer(tile, own, sums);
    }
    FUSEDOPS_NO_UNROLL
    for (int top = 0; top < tile.rows; top += block_.plan.parked_rows) {
      const int rows = smaller(block_.plan.parked_rows, tile.rows - top);
      make_room();
      if (can_defer || by_threads) {
        park<float>(top, top + rows, own, sums);
        sync_some<warpgroup_threads>(block_type::strip_barrier(group_));
        const strip parked{block_.parking(group_), block_.work.epilogue.first_row(tile) + top, rows, first_col(tile)};
        block_.work.epilogue.template drain<warpgroup_threads>(parked, 32 * warp_ + lane());
      } else {
        park<out_type>(top, top + rows, own, sums);
        send({tile.group, tile.first_row + top, tile.first_row + top + rows, first_col(tile)});
      }
    }
  }

  /// Sends the parked half of a deferred tile, and if `is_late` the held half too, which must wait for the first.
  FUSEDOPS_DEVICE void go_on([[maybe_unused]] bool is_late) {
    if constexpr (can_defer) {
      if (deferred_.first_row >= deferred_.end_row) return;
      if (is_parked_) send_half();
      if (!is_late || deferred_.first_row >= deferred_.end_row) return;
      make_room();
      FUSEDOPS_UNROLL
      for (int i = 0; i < half_rows / 16; ++i) park_rounded(16 * i, held_[i]);
      send_half();
    }
  }

  /// Shared memory must outlive the engine's reads.
  FUSEDOPS_DEVICE void finish() {
    go_on(true);
    await_box_reads<0>();
  }

 private:
  /// FP8 products have no registers to spare.
  static constexpr bool can_defer =
      bytes_of<out_type> == 2 && !Product::is_narrow && !Product::epilogue_type::is_activated;
  static constexpr int half_rows = block_type::most_rows / 2;

  struct destination {
    int group, first_row, end_row, first_col;
  };

  FUSEDOPS_DEVICE static int lane() { return static_cast<int>(static_cast<unsigned>(device::thread_index()) % 32); }
  FUSEDOPS_DEVICE int own_col() const { return 16 * warp_ + lane() / 4; }
  FUSEDOPS_DEVICE int first_col(const product_tile& tile) const { return tile.first_col + group_ * panel_rows; }

  /// Waits until the strip may be overwritten.
  FUSEDOPS_DEVICE void make_room() const {
    await_box_reads<0>();
    sync_some<warpgroup_threads>(block_type::strip_barrier(group_));
  }

  FUSEDOPS_DEVICE void defer(const product_tile& tile, const terms& own, const float* sums) {
    go_on(/*is_late=*/true);
    make_room();
    const auto round_all = [&](auto values_of) {
      FUSEDOPS_UNROLL
      for (int i = 0; i < half_rows / 16; ++i) park_rounded(16 * i, to_pack<out_type>(values_of(sums + 8 * i)));
      if (tile.rows <= half_rows) return;
      FUSEDOPS_UNROLL
      for (int i = 0; i < half_rows / 16; ++i) held_[i] = to_pack<out_type>(values_of(sums + half_rows / 2 + 8 * i));
    };
    if (own.factor == 1 && block_.work.epilogue.bias == nullptr) {
      round_all([](const float* sum) { return floats<8>{{sum[0], sum[1], sum[2], sum[3], sum[4], sum[5], sum[6], sum[7]}}; });
    } else {
      round_all([&](const float* sum) { return own.applied(sum); });
    }
    deferred_ = {tile.group, tile.first_row, tile.first_row + tile.rows, first_col(tile)};
    is_parked_ = true;
  }

  FUSEDOPS_DEVICE void send_half() {
    const int end = smaller(deferred_.first_row + half_rows, deferred_.end_row);
    send({deferred_.group, deferred_.first_row, end, deferred_.first_col});
    deferred_.first_row = end;
    is_parked_ = false;
  }

  template <class T>
  FUSEDOPS_DEVICE void park(int top, int bottom, const terms& own, const float* sums) const {
    FUSEDOPS_UNROLL
    for (int first = 0; first < block_type::most_rows; first += float_strip::box_rows) {
      if (first < top || first >= bottom) continue;
      FUSEDOPS_UNROLL
      for (int row = 0; row < float_strip::box_rows; row += 16) {
        const floats<8> values = own.applied(sums + (first + row) / 2);
        if constexpr (std::is_same_v<T, float>) {
          park_floats((first - top) * float_strip::row_bytes + row * 128, values);
        } else {
          park_rounded(first - top + row, to_pack<T>(values));
        }
      }
    }
  }

  FUSEDOPS_DEVICE void park_floats(int start, const floats<8>& values) const {
    FUSEDOPS_UNROLL
    for (int i = 0; i < 8; ++i) {
      const int offset = float_strip::offset(2 * (lane() % 4) + i % 2, own_col() + 8 * (i / 2 % 2));
      *at_place<float>(block_.parking(group_) + start + offset + i / 4 * 8 * 128) = values[i];
    }
  }

  FUSEDOPS_DEVICE void park_rounded(int first_row, const pack<out_type, 8>& values) const {
    const int offset = strip_layout<out_type>::offset(lane() / 16 * 8 + lane() % 8, 16 * warp_ + lane() / 8 % 2 * 8);
    store_matrices_transposed(block_.parking(group_) + first_row * 128 + offset, words_from<4>(values, 0));
  }

  /// The strip is at most four boxes, and each warp starts one.
  FUSEDOPS_DEVICE void send(const destination& to) const {
    using layout = strip_layout<out_type>;
    constexpr int across = layout::cols / layout::box_cols;
    fence_for_engines();
    sync_some<warpgroup_threads>(block_type::strip_barrier(group_));
    const int row = to.first_row + warp_ / across * layout::box_rows;
    const int matrix = block_.work.epilogue.group_rows == 0 ? 0 : to.group;
    const box_position at =
        box_at<layout::box_rows>(matrix, row, to.end_row, to.first_col + warp_ % across * layout::box_cols);
    const int place = block_.parking(group_) + warp_ * layout::box_bytes;
    if (is_elected() && row < to.end_row) {
      if (std::is_same_v<out_type, float> && block_.plan.route == sum_route::engine_adds) {
        add_box(block_.plan.c, at, place);
      } else {
        store_box(block_.plan.c, at, place);
      }
    }
    commit_box_stores();
    device::sync_wave();
  }

  const block_type& block_;
  int group_;
  int warp_;
  destination deferred_ = {};  ///< the rows that have not been sent
  bool is_parked_ = false;     ///< their first half is in the strip
  pack<out_type, 8> held_[can_defer ? half_rows / 16 : 1] = {};
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
#endif
