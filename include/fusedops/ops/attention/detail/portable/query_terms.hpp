// How a wave gets the offsets and deltas of its scores' queries.
#pragma once

#include "../score_gradients.hpp"
#include "strip_products.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// Where the lines are queries, each lane keeps its own.
template <class Wave>
class line_terms {
 public:
  line_terms() = default;

  template <class Problem>
  FUSEDOPS_DEVICE line_terms(const Problem& work, const sequence_span& queries, int head, int first) {
    const float* offsets = work.offsets.of(queries.sample, head, work.in.heads) + queries.padded_start + first;
    const float* deltas = work.deltas.of(queries.sample, head, work.in.heads) + queries.padded_start + first;
    FUSEDOPS_UNROLL
    for (int strip = 0; strip < Wave::strips; ++strip) {
      FUSEDOPS_UNROLL
      for (int slot = 0; slot < Wave::layout::lines; ++slot) {
        offsets_.of[strip][slot] = offsets[Wave::line(strip, slot)];
        deltas_.of[strip][slot] = deltas[Wave::line(strip, slot)];
      }
    }
  }

  FUSEDOPS_DEVICE float offset(int strip, int i) const { return offsets_.of[strip][Wave::layout::slot(i)]; }
  FUSEDOPS_DEVICE float delta(int strip, int i) const { return deltas_.of[strip][Wave::layout::slot(i)]; }

 private:
  typename Wave::line_values offsets_, deltas_;
};

/// Where the positions are queries, a step's terms pass through the gaps between its staged rows of `Size`, which
/// leaves the largest heads all of shared memory. The gap after row 2 r has four offsets, and the next their deltas.
template <class Wave, int Size, bool Async>
class position_terms {
 public:
  position_terms() = default;

  template <class Problem>
  FUSEDOPS_DEVICE position_terms(const Problem& work, const sequence_span& queries, int head, int first) {
    const int thread = device::thread_index();
    const index_t distance = thread % 2 * (work.deltas.data - work.offsets.data) + 4 * (thread / 2);
    next_ = kept_global(work.offsets.of(queries.sample, head, work.in.heads) + queries.padded_start + first + distance);
  }

  FUSEDOPS_DEVICE void start(int place) {
    if (device::thread_index() < copies) copy_.start(gap(place, device::thread_index()), next_);
  }

  FUSEDOPS_DEVICE void finish(int place) {
    if (device::thread_index() < copies) copy_.finish(gap(place, device::thread_index()));
    next_ += Wave::width;
  }

  FUSEDOPS_DEVICE void rewind(int rows, index_t distance) { next_ += distance - rows; }

  FUSEDOPS_DEVICE static float offset(int place, int i) { return read(place, 0, i); }
  FUSEDOPS_DEVICE static float delta(int place, int i) { return read(place, 1, i); }

 private:
  using layout = typename Wave::layout;
  static constexpr int copies = Wave::width / 2;

  FUSEDOPS_DEVICE static int gap(int place, int row) { return place + row * staged_row_bytes(Size) + 2 * Size; }

  /// Two at a time: the compiler merges the reads of neighbours.
  FUSEDOPS_DEVICE static float read(int place, int which, int i) {
    const int first = layout::first(Wave::lane());
    const int step = layout::step(i - i % 2);
    const int own = gap(place, 2 * (first / 4)) + 4 * (first % 4);
    const int distance = (2 * (step / 4) + which) * staged_row_bytes(Size) + 4 * (step % 4);
    return bit_cast<float>(load_words<2>(at_place<words<2>>(own + distance)).word[i % 2]);
  }

  const float* next_ = nullptr;
  copy_in_flight<4, Async> copy_ = {};
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
