// Reduces a short vector of terms to one number, in a fixed order: one block, or two rounds for a long vector.
#pragma once

#include "../arch/call.hpp"
#include "team.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

inline constexpr index_t total_block_terms = 32768;

/// Floats of scratch that `launch_total` needs.
inline index_t total_scratch(index_t terms) {
  return terms > total_block_terms ? ceil_div(terms, total_block_terms) : 0;
}

/// `Terms` has `float term(index_t)`, and `void finish(float)` to take the sum. One kernel serves both rounds.
template <class Terms>
struct total_kernel {
  Terms terms;
  index_t count;
  index_t per_block;
  const float* partials_in;  ///< stand in for the terms, in the second round
  float* partials_out;       ///< stand in for `finish`, in the first

  FUSEDOPS_DEVICE void operator()(index_t block) const {
    constexpr int batch = 8;
    detail::team team = block_team();
    const index_t end = smaller((block + 1) * per_block, count);
    float sum = 0;
    if (partials_in != nullptr) {
      FUSEDOPS_NO_UNROLL
      for (index_t i = team.lane(); i < end; i += team.lanes()) sum += partials_in[i];
    } else {
      FUSEDOPS_NO_UNROLL
      for (index_t first = block * per_block + team.lane(); first < end; first += index_t{batch} * team.lanes()) {
        FUSEDOPS_UNROLL
        for (int i = 0; i < batch; ++i) {
          // Clamped rather than skipped, so that no branch keeps the loads apart.
          const index_t index = first + index_t{i} * team.lanes();
          const float term = terms.term(smaller(index, end - 1));
          sum += index < end ? term : 0;
        }
      }
    }
    sum = team.sum(sum);
    if (!team.is_leader()) return;
    if (partials_out != nullptr) {
      partials_out[block] = sum;
    } else {
      terms.finish(sum);
    }
  }
};

template <class Terms, class Arch>
void launch_total(call<Arch>& op, index_t count, float* scratch, const Terms& terms) {
  const auto shape_for = [&](index_t blocks, index_t block_terms) {
    const auto threads = static_cast<int>(clamped<index_t>(ceil_div(block_terms, 4), 1, max_block_threads));
    return launch_shape{blocks, round_up(threads, op.facts().wave_size), bytes_of<device::team_scratch>};
  };
  const index_t partials = total_scratch(count);
  if (partials == 0) return op.launch(shape_for(1, count), total_kernel<Terms>{terms, count, count, nullptr, nullptr});
  op.launch(shape_for(partials, total_block_terms),
            total_kernel<Terms>{terms, count, total_block_terms, nullptr, scratch});
  op.launch(shape_for(1, partials), total_kernel<Terms>{terms, partials, partials, scratch, nullptr});
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
