// Moves 128 lines of a factor, by 64 bytes of depth, from global to shared memory, at any alignment and with zeros
// beyond its depth.
#pragma once

#include "../../arch/matrix_tiles.hpp"
#include "../pack_access.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

inline constexpr int stage_lines = 128;
inline constexpr int stage_depth_bytes = 64;
inline constexpr int staged_factor_bytes = stage_lines * stage_depth_bytes;

/// A stage keeps the rows of global memory: lines if they run along the depth, and else one depth of all lines.
template <bool AlongDepth>
struct staged_factor {
  static constexpr bool along_depth = AlongDepth;
  static constexpr int row_bytes = AlongDepth ? stage_depth_bytes : 2 * stage_lines;

  /// The same 16 bytes of any eight neighbouring rows lie in different banks.
  FUSEDOPS_DEVICE static int offset(int row, int byte) {
    return row * row_bytes + (byte ^ (16 * (AlongDepth ? row >> 1 & 3 : row & 7)));
  }
};

/// A copy to shared memory that is under way from `start` until `finish`, or with `Async` until it is waited for.
template <int Words, bool Async>
struct copy_in_flight {
  words<Words> held;

  FUSEDOPS_DEVICE void start([[maybe_unused]] int place, const void* from) {
    if constexpr (Async) {
      async_copy<Words>(at_place<words<Words>>(place), from);
    } else {
      held = load_words<Words>(from);
    }
  }
  FUSEDOPS_DEVICE void start_or_zero([[maybe_unused]] int place, const void* from, bool exists) {
    if constexpr (Async) {
      async_copy_or_zero(place, from, exists);
    } else {
      held = {};
      if (exists) held = load_words<Words>(from);
    }
  }
  FUSEDOPS_DEVICE void finish([[maybe_unused]] int place) const {
    if constexpr (!Async) store_words(at_place<words<Words>>(place), held);
  }
};

/// A thread has the same 16 bytes of several rows. Lines that do not exist get any value, because they reach no result
/// that is stored.
template <class T, bool AlongDepth, int Threads, bool Async>
class stage_loader {
 public:
  using staged = staged_factor<AlongDepth>;
  static constexpr int step_depth = stage_depth_bytes / bytes_of<T>;

  /// `first` is the first line at depth 0, and the first step starts at `depth`.
  FUSEDOPS_DEVICE stage_loader(const T* first, index_t stride, int lines, bool is_aligned, int depth)
      : next_(first + (AlongDepth ? depth : depth * stride) + own_row(0) * stride + own_col()),
        stride_(stride),
        lines_(smaller(lines, stage_lines)),
        is_aligned_(is_aligned) {}

  /// Takes the next step, of whose depths those in [begin, end) exist.
  FUSEDOPS_DEVICE void start(int place, int begin, int end) {
    is_whole_ = is_aligned_ && begin <= 0 && end >= step_depth && (AlongDepth || lines_ % chunk == 0);
    if (is_whole_) {
      const T* from = next_;
      FUSEDOPS_UNROLL
      for (int i = 0; i < copies; ++i, from += pass_rows * stride_) {
        if ((AlongDepth ? own_row(i) : own_col()) < lines_) copy_[i].start(place + own_offset(i), from);
      }
    } else {
      load_edge(place, begin, end);
    }
    next_ += AlongDepth ? step_depth : step_depth * stride_;
  }

  FUSEDOPS_DEVICE void finish(int place) const {
    if (!is_whole_) return;
    FUSEDOPS_UNROLL
    for (int i = 0; i < copies; ++i) copy_[i].finish(place + own_offset(i));
  }

 private:
  static constexpr int chunk = 16 / bytes_of<T>;
  static constexpr int row_chunks = staged::row_bytes / 16;
  static constexpr int pass_rows = Threads / row_chunks;
  static constexpr int copies = staged_factor_bytes / 16 / Threads;

  FUSEDOPS_DEVICE static int own_col() { return (device::thread_index() & (row_chunks - 1)) * chunk; }
  FUSEDOPS_DEVICE static int own_row(int i) { return device::thread_index() / row_chunks + i * pass_rows; }
  FUSEDOPS_DEVICE static int own_offset(int i) {
    return staged::offset(own_row(0), own_col() * bytes_of<T>) + i * Threads * 16;
  }

  FUSEDOPS_DEVICE void load_edge(int place, int begin, int end) const {
    const int from = AlongDepth ? begin - own_col() : 0;
    const int to = (AlongDepth ? end : lines_) - own_col();
    FUSEDOPS_NO_UNROLL
    for (int i = 0; i < copies; ++i) {
      const int row = own_row(i);
      const bool exists = AlongDepth ? row < lines_ : row >= begin && row < end;
      const T* source = next_ + i * (pass_rows * stride_);
      auto* slot = at_place<words<4>>(place + own_offset(i));
      if (exists && is_aligned_ && from <= 0 && to >= chunk) {
        copy_in_flight<4, Async> copy{};
        copy.start(place + own_offset(i), source);
        copy.finish(place + own_offset(i));
      } else {
        const auto element = [&](int j) { return j >= from ? source[j] : T{}; };
        store_aligned(slot, pack_from<T, chunk>(exists ? to : 0, element));
      }
    }
  }

  const T* next_;
  index_t stride_;
  int lines_;
  bool is_aligned_;
  bool is_whole_ = false;
  copy_in_flight<4, Async> copy_[copies] = {};
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
