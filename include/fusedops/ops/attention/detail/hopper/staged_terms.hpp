// The offsets and deltas of a step's queries in shared memory, for warps whose lines are keys.
#pragma once

#include "../../../../arch/matrix/line_layouts.hpp"
#include "head_boxes.hpp"

#if defined(FUSEDOPS_BACKEND_CUDA)
FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

template <int Queries>
struct staged_terms {
  static constexpr int bytes = 2 * Queries * bytes_of<float>;

  int place;

  /// By one thread.
  template <class Problem>
  FUSEDOPS_DEVICE void load(const Problem& work, const sequence_span& span, int head, int first,
                            phase_barrier landed) const {
    load_run(work.offsets.of(span.sample, head, work.in.heads) + span.padded_start + first, bytes / 2, place, landed);
    load_run(work.deltas.of(span.sample, head, work.in.heads) + span.padded_start + first, bytes / 2, place + bytes / 2,
             landed);
  }

  FUSEDOPS_DEVICE auto reader(int first) const {
    const auto* own = at_place<words<2>>(place) + (first + mma_lines::first(device::thread_index() & 31)) / 2;
    return [own](int i) { return bit_cast<float>(load_words<2>(own + mma_lines::step(i) / 2).word[i % 2]); };
  }

  /// Each gives the term of a lane's score i, in a strip that starts at the step's query `first`.
  FUSEDOPS_DEVICE auto offsets(int first = 0) const { return reader(first); }
  FUSEDOPS_DEVICE auto deltas(int first = 0) const { return reader(Queries + first); }
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
#endif
