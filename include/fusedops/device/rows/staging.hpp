// Rows that travel to shared memory ahead of their use, in a ring of stages.
//
// A stage holds a copy of the aligned chunks that cover a run's slice of the row, so it keeps the row's misalignment
// and the reader shifts it away. In an aligned row each thread reads only what it copied. No two waves share a copy, so
// staging needs no block barrier.
#pragma once

#include "layout.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

inline constexpr int max_stages = 3;

/// Returns when the oldest of `stages` groups of copies has landed.
FUSEDOPS_DEVICE void await_oldest_stage(int stages) {
  if (stages == 1) {
    async_wait<0>();
  } else if (stages == 2) {
    async_wait<1>();
  } else {
    async_wait<2>();
  }
}

/// What one wave needs for one row of one tensor in each of its runs. A misaligned slice overhangs by up to 16 bytes.
FUSEDOPS_HOST_DEVICE int staged_wave_bytes(int pack_bytes, int slots, int wave_size, int runs, bool aligned) {
  return pack_bytes == 0 ? 0 : slots * wave_size * pack_bytes + (aligned ? 0 : 16 * runs);
}

template <class T, int Size, bool Aligned, int Slots>
class staged_matrix {
 public:
  using pack_type = pack<T, Size>;
  using walk_type = row_walk<Size, Aligned>;

  /// The wave's copy is at `offset` in shared memory, plus the `stage_offset` that each call gets.
  FUSEDOPS_DEVICE staged_matrix(matrix_view<const T> view, const walk_type& walk, int offset) : view_(view) {
    const int in_wave = device::thread_index() & (device::wave_size() - 1);
    const int overhangs = Aligned ? 0 : 16 * (in_wave / walk.run());
    own_ =
        offset + overhangs + (Aligned ? in_wave : (in_wave - walk.lane()) * Slots + walk.lane()) * bytes_of<pack_type>;
  }

  FUSEDOPS_DEVICE void request(const walk_type& walk, int stage_offset) const {
    if constexpr (Aligned) {
      const T* row = global_row(view_.data, walk.row(), view_.stride);
      FUSEDOPS_UNROLL
      for (int slot = 0; slot < Slots; ++slot) {
        const auto at = walk.at(slot);
        FUSEDOPS_UNROLL
        for (int part = 0; part < bytes_of<pack_type>; part += chunk) {
          if (at.count > 0) {
            copy_chunk(place_of(walk, slot, stage_offset) + part, reinterpret_cast<const char*>(row + at.col) + part);
          }
        }
      }
    } else {
      request_slice(walk.slice(Slots), own_ + stage_offset - walk.lane() * bytes_of<pack_type>);
    }
  }

  /// For a tensor that is left out: makes it read as zeros.
  FUSEDOPS_DEVICE void clear(const walk_type& walk) const {
    FUSEDOPS_NO_UNROLL
    for (int slot = 0; slot < Slots; ++slot)
      store_aligned(device::shared<pack_type>(place_of(walk, slot, 0)), pack_type{});
  }

  /// The pack at `at`. In a lane with no elements it holds anything.
  FUSEDOPS_DEVICE pack_type read(const walk_type& walk, const slot_site<Size, Aligned>& at, int stage_offset) const {
    const int place = place_of(walk, at.slot, stage_offset);
    if constexpr (Aligned) {
      return load_aligned<pack_type>(device::shared<pack_type>(place));
    } else {
      const int shift = shift_of<pack_type>(view_.data + at.row * view_.stride);
      const char* from = device::shared<char>(place, bytes_of<pack_type> + chunk);
      pack_type loaded = shift == 0 ? load_aligned<pack_type>(from) : load_shifted<pack_type>(from, shift);
      if (at.count < Size) clear_from(loaded, at.count);
      return loaded;
    }
  }

  FUSEDOPS_DEVICE const matrix_view<const T>& view() const { return view_; }

 private:
  static constexpr int chunk = chunk_bytes<pack_type>;

  FUSEDOPS_DEVICE int place_of(const walk_type& walk, int slot, int stage_offset) const {
    return own_ + stage_offset + slot * (Aligned ? device::wave_size() : walk.run()) * bytes_of<pack_type>;
  }

  FUSEDOPS_DEVICE void request_slice(const row_slice& slice, int place) const {
    if (slice.cols == 0) return;
    const index_t before = slice.row * view_.stride + slice.first_col;
    const index_t after = (view_.rows - 1) * view_.stride + view_.cols - before - slice.cols;
    const char* first = reinterpret_cast<const char*>(view_.data + before);
    const int shift = shift_of<pack_type>(first);
    const int bytes = slice.cols * bytes_of<T>;
    // Chunks may reach into the neighbouring rows, but never out of the matrix.
    if (smaller(before, after) >= Size) {
      FUSEDOPS_NO_UNROLL
      for (int part = slice.lane * chunk; part < shift + bytes; part += slice.lanes * chunk) {
        copy_chunk(place + part, first - shift + part);
      }
    } else {
      FUSEDOPS_NO_UNROLL
      for (int part = slice.lane * chunk; part < shift + bytes; part += slice.lanes * chunk) {
        if (part >= shift && part + chunk <= shift + bytes) {
          copy_chunk(place + part, first + (part - shift));
        } else {
          copy_elements(place + shift, first, larger(part - shift, 0), smaller(part + chunk - shift, bytes));
        }
      }
    }
  }

  FUSEDOPS_DEVICE static void copy_chunk(int place, const char* from) {
    async_copy<chunk_words<pack_type>>(device::shared<char>(place, chunk), from);
  }

  FUSEDOPS_DEVICE static void copy_elements(int place, const char* from, int first_byte, int last_byte) {
    FUSEDOPS_NO_UNROLL
    for (int byte = first_byte; byte < last_byte; byte += bytes_of<T>) {
      *device::shared<T>(place + byte) = *reinterpret_cast<const T*>(from + byte);
    }
  }

  matrix_view<const T> view_;
  int own_;  ///< where the thread's first pack is
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
