// Stores the transposed sums of `wide_multiplier`, in rounds of as many rows as can be parked.
//
// The tensor cores idle until the sums are out of their registers. So a 16-bit result is only rounded at once: half of
// it is parked, half is held in registers, and both are sent off during the next tile's products.
#pragma once

#include "strip_sender.hpp"

#if defined(FUSEDOPS_BACKEND_CUDA)
FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

template <class Product>
class wide_storer {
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

  FUSEDOPS_DEVICE wide_storer(const block_type& block, multiplying_seat seat)
      : block_(block), seat_(seat), sender_(block, seat) {}

  FUSEDOPS_DEVICE terms terms_of(const product_tile& tile) const {
    const auto& epilogue = block_.work.epilogue;
    const int col = first_col(tile) + seat_.first_line();
    return {epilogue.factor(tile), {epilogue.bias_of(col), epilogue.bias_of(col + 8)}};
  }

  FUSEDOPS_DEVICE void store(const product_tile& tile, const terms& own, const float* sums) {
    if (first_col(tile) >= block_.work.schedule.cols) return;
    if constexpr (can_defer) {
      if (!sender_.by_threads()) return defer(tile, own, sums);
    }
    constexpr int round_rows = block_type::least_parking_bytes / float_strip::row_bytes;
    FUSEDOPS_NO_UNROLL
    for (int top = 0; top < tile.rows; top += round_rows) {
      sender_.make_room();
      FUSEDOPS_UNROLL
      for (int first = 0; first < block_type::most_rows; first += round_rows) {
        if (first == top) park_floats<round_rows>(own, sums + first / 2);
      }
      const int end = tile.first_row + smaller(top + round_rows, tile.rows);
      const strip_destination to{tile.group, tile.first_row + top, end, first_col(tile)};
      if (can_defer || sender_.by_threads()) {
        sender_.drain(sender_.place(), to);
      } else {
        sender_.send(sender_.place(), to);
      }
    }
  }

  /// Sends the parked half of a deferred tile, and if `is_late` the held half too, which must wait for the first.
  FUSEDOPS_DEVICE void go_on([[maybe_unused]] bool is_late) {
    if constexpr (can_defer) {
      if (deferred_.first_row >= deferred_.end_row) return;
      if (is_parked_) send_half();
      if (!is_late || deferred_.first_row >= deferred_.end_row) return;
      sender_.make_room();
      FUSEDOPS_UNROLL
      for (int i = 0; i < half_rows / 16; ++i) park_rounded(16 * i, held_[i]);
      send_half();
    }
  }

  FUSEDOPS_DEVICE void finish() {
    go_on(/*is_late=*/true);
    sender_.make_room();
  }

 private:
  static constexpr bool can_defer = bytes_of<out_type> == 2 && !Product::epilogue_type::is_activated;
  static constexpr int half_rows = block_type::most_rows / 2;

  FUSEDOPS_DEVICE int first_col(const product_tile& tile) const { return tile.first_col + seat_.group * panel_rows; }

  FUSEDOPS_DEVICE static floats<8> eight_sums(const float* sums) {
    floats<8> values;
    FUSEDOPS_UNROLL
    for (int i = 0; i < 8; ++i) values[i] = sums[i];
    return values;
  }

  FUSEDOPS_DEVICE void defer(const product_tile& tile, const terms& own, const float* sums) {
    go_on(/*is_late=*/true);
    sender_.make_room();
    const auto round_all = [&](auto values_of) {
      FUSEDOPS_UNROLL
      for (int i = 0; i < half_rows / 16; ++i)
        park_rounded(16 * i, to_pack<out_type>(values_of(sums + index_t{8} * i)));
      if (tile.rows <= half_rows) return;
      FUSEDOPS_UNROLL
      for (int i = 0; i < half_rows / 16; ++i)
        held_[i] = to_pack<out_type>(values_of(sums + half_rows / 2 + index_t{8} * i));
    };
    if (own.factor == 1 && block_.work.epilogue.bias == nullptr) {
      round_all([](const float* sum) { return eight_sums(sum); });
    } else {
      round_all([&](const float* sum) { return own.applied(sum); });
    }
    deferred_ = {tile.group, tile.first_row, tile.first_row + tile.rows, first_col(tile)};
    is_parked_ = true;
  }

  FUSEDOPS_DEVICE void send_half() {
    const int end = smaller(deferred_.first_row + half_rows, deferred_.end_row);
    sender_.send(sender_.place(), {deferred_.group, deferred_.first_row, end, deferred_.first_col});
    deferred_.first_row = end;
    is_parked_ = false;
  }

  template <int Rows>
  FUSEDOPS_DEVICE void park_floats(const terms& own, const float* sums) const {
    FUSEDOPS_UNROLL
    for (int first = 0; first < Rows; first += 16) {
      const floats<8> values = own.applied(sums + first / 2);
      FUSEDOPS_UNROLL
      for (int i = 0; i < 8; ++i) {
        const int offset = float_strip::offset(seat_.second_line() + i % 2, seat_.first_line() + 8 * (i / 2 % 2));
        *at_place<float>(sender_.place() + float_strip::offset(first + i / 4 * 8, 0) + offset) = values[i];
      }
    }
  }

  FUSEDOPS_DEVICE void park_rounded(int first_row, const pack<out_type, 8>& values) const {
    using layout = strip_layout<out_type>;
    const int lane = seat_.lane();
    const int offset = layout::offset(lane / 16 * 8 + lane % 8, 16 * seat_.warp + lane / 8 % 2 * 8);
    store_matrices<true>(sender_.place() + layout::offset(first_row, 0) + offset, words_from<4>(values, 0));
  }

  const block_type& block_;
  multiplying_seat seat_;
  strip_sender<Product> sender_;
  strip_destination deferred_ = {};  ///< the rows that have not been sent
  bool is_parked_ = false;           ///< their first half is in the strip
  pack<out_type, 8> held_[can_defer ? half_rows / 16 : 1] = {};
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
#endif
