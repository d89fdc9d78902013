// Stores the sums of `narrow_multiplier`, as four strips of 64 rows.
#pragma once

#include "strip_sender.hpp"

#if defined(FUSEDOPS_BACKEND_CUDA)
FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

template <class Product>
class narrow_storer {
 public:
  using block_type = hopper_block<Product>;
  using out_type = typename Product::epilogue_type::value_type;

  FUSEDOPS_DEVICE narrow_storer(const block_type& block, multiplying_seat seat)
      : block_(block), seat_(seat), sender_(block, seat) {}

  FUSEDOPS_DEVICE void store(const product_tile& tile, const float* sums) const {
    const float factor = block_.work.epilogue.factor(tile);
    const int strip_bytes = panel_rows * (sender_.by_threads() ? float_strip::row_bytes : layout::row_bytes);
    int used_bytes = block_.plan.parking_bytes;
    FUSEDOPS_NO_UNROLL
    for (int index = 0; index < strips; ++index) {
      const int top = block_type::narrow_top_row(seat_.group, index / 2);
      const int first_col = tile.first_col + index % 2 * layout::cols;
      if (top >= tile.rows || first_col >= block_.work.schedule.cols) continue;
      if (used_bytes + strip_bytes > block_.plan.parking_bytes) {
        sender_.make_room();
        used_bytes = 0;
      }
      const int end = tile.first_row + smaller(top + panel_rows, tile.rows);
      const strip_destination to{tile.group, tile.first_row + top, end, first_col};
      const int place = sender_.place() + used_bytes;
      used_bytes += strip_bytes;
      FUSEDOPS_UNROLL
      for (int each = 0; each < strips; ++each) {
        if (each == index)
          park(place, factor, first_col, sums + index_t{each} * (block_type::sums_per_thread / strips));
      }
      if (sender_.by_threads()) {
        sender_.drain(place, to);
      } else {
        sender_.send(place, to);
      }
    }
  }

  FUSEDOPS_DEVICE void finish() const { sender_.make_room(); }

 private:
  using layout = strip_layout<out_type>;
  static constexpr int strips = 4;

  FUSEDOPS_DEVICE void park(int place, float factor, int first_col, const float* sums) const {
    const auto& epilogue = block_.work.epilogue;
    const int lane = seat_.lane();
    FUSEDOPS_UNROLL
    for (int col = 0; col < layout::cols; col += 16) {
      floats<8> values;
      FUSEDOPS_UNROLL
      for (int i = 0; i < 8; ++i) values[i] = sums[col / 2 + i] * factor;
      if (epilogue.bias != nullptr) {
        FUSEDOPS_UNROLL
        for (int i = 0; i < 8; ++i)
          values[i] += epilogue.bias_of(first_col + col + seat_.second_line() + i / 4 * 8 + i % 2);
      }
      if (std::is_same_v<out_type, float> || sender_.by_threads()) {
        FUSEDOPS_UNROLL
        for (int i = 0; i < 8; i += 2) {
          const int offset =
              float_strip::offset(seat_.first_line() + i / 2 % 2 * 8, col + seat_.second_line() + i / 4 * 8);
          store_words(at_place<words<2>>(place + offset), words<2>{{bits_in(values[i]), bits_in(values[i + 1])}});
        }
      } else {
        const int offset = layout::offset(16 * seat_.warp + lane % 16, col + lane / 16 * 8);
        store_matrices<false>(place + offset, words_from<4>(to_pack<out_type>(values), 0));
      }
    }
  }

  const block_type& block_;
  multiplying_seat seat_;
  strip_sender<Product> sender_;
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
#endif
