// The step of delayed scaling: rolls every tensor's amax history, and sets its next multiplier.
#pragma once

#include "../../arch/call.hpp"
#include "../../scaling/rules.hpp"

FUSEDOPS_BEGIN_NAMESPACE

enum class amax_choice : std::uint8_t { largest, most_recent };

struct update_delayed_scales_options {
  int margin = 0;  ///< powers of two of headroom
  amax_choice amax = amax_choice::largest;
  bool skip_unused = false;                      ///< leave a tensor alone if its newest amax is zero
  vector_view<const float> largest_values = {};  ///< [tensors]; each one's `largest_value`, for a mix of formats
};

namespace FUSEDOPS_DETAIL {

/// A block has 8 tensors, which are one sector of each row, and moves 128 rows up at a time.
struct delayed_update_kernel {
  static constexpr int tensors = 8;
  static constexpr int rows = 128;
  static constexpr int max_threads = tensors * rows;

  matrix_view<float> history;
  float* multipliers;
  float largest;
  update_delayed_scales_options options;

  FUSEDOPS_DEVICE void operator()(index_t block) const {
    const index_t tensor = block * tensors + device::thread_index() % tensors;
    const int down = device::thread_index() / tensors;
    const auto entry = [&](index_t row) -> float& { return history.data[row * history.stride + tensor]; };
    const float newest = tensor < history.cols ? entry(0) : 0;
    const bool takes_part = tensor < history.cols && (!options.skip_unused || (bits_in(newest) & magnitude_mask) != 0);

    // As bits, NaN and negative entries are above infinity.
    const auto unless_nan = [](float value) { return bits_in(value) <= infinity_bits ? bits_in(value) : 0; };
    std::uint32_t amax = unless_nan(newest);
    for (index_t row = down; row - down < history.rows; row += rows) {
      const float next = takes_part && row + 1 < history.rows ? entry(row + 1) : newest;
      if (options.amax == amax_choice::largest) amax = larger(amax, unless_nan(next));
      device::sync_block();
      if (takes_part && row < history.rows) entry(row) = row == 0 ? 0 : next;
    }

    auto* all = device::shared<std::uint32_t>(0, max_threads);
    all[device::thread_index()] = amax;
    device::sync_block();
    if (down != 0 || !takes_part) return;
    for (int other = 1; other < rows; ++other) amax = larger(amax, all[other * tensors + device::thread_index()]);
    if (!is_positive_and_finite(amax)) return;
    const float top = options.largest_values.data != nullptr ? options.largest_values.data[tensor] : largest;
    const float headroom = float_of(one_bits - (static_cast<std::uint32_t>(options.margin) << 23));
    multipliers[tensor] = unless_infinite(exact_divide(exact_multiply(top, headroom), float_of(amax)));
  }
};

}  // namespace detail

/// history      [length, tensors]; row 0 has the amaxes of the step that has just run
/// multipliers  [tensors]
///
/// `T` is the tensors' format. Fails, and writes nothing, on mismatched shapes, null or foreign pointers, overlap, or a
/// bad option.
template <class T, class Arch>
FUSEDOPS_HIDDEN status update_delayed_scales(const basic_context<Arch>& ctx, matrix_view<float> history,
                                             vector_view<float> multipliers,
                                             const update_delayed_scales_options& options = {}) {
  using format = detail::storage_t<std::remove_const_t<T>>;
  static_assert(detail::is_fp8<format>, "fusedops: the dtype of delayed scaling is one of the FP8 formats");
  using kernel = detail::delayed_update_kernel;
  detail::call op(ctx, "update_delayed_scales", 1);
  detail::operand_access::indexes(op, "history", history);
  op.require(history.rows > 0 || history.cols == 0, "history has %lld columns but no rows", history.cols);
  op.same_length("multipliers", multipliers.size, "history", history.cols, "columns");
  op.writes_elements("multipliers", multipliers);
  if (detail::is_given(options.largest_values)) {
    op.same_length("largest_values", options.largest_values.size, "history", history.cols, "columns");
  }
  op.reads_elements("largest_values", options.largest_values);
  op.in_range("margin", options.margin, 0, 64);
  op.require(options.amax <= amax_choice::most_recent, "amax is %d, not largest or most_recent",
             static_cast<int>(options.amax));
  if constexpr (detail::is_fp8<format>) {
    op.launch({detail::ceil_div(history.cols, kernel::tensors), kernel::max_threads, kernel::max_threads * 4},
              kernel{history, multipliers.data, largest_value<format>, options});
  }
  return op.result();
}

FUSEDOPS_END_NAMESPACE
