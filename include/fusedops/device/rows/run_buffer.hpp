// A run's slice of a row in shared memory, and the copies between it and a plain matrix.
//
// Copies move aligned chunks, so a misaligned row arrives with its misalignment and is shifted when it is read. Whole
// slices pay for their ragged ends once, where `load_pack` and `store_pack` must look for them in every pack.
// No two waves share a buffer, so nothing here needs a block barrier.
#pragma once

#include "clipped_input.hpp"
#include "layout.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// What one wave needs for `slots` packs a lane. Each of its `runs` misaligned slices overhangs by up to 16 bytes.
FUSEDOPS_HOST_DEVICE int wave_buffer_bytes(int pack_bytes, int slots, int wave_size, int runs, bool aligned) {
  return pack_bytes * slots == 0 ? 0 : slots * wave_size * pack_bytes + (aligned ? 0 : 16 * runs);
}

template <class T, int Size, bool Aligned>
class run_buffer {
 public:
  using pack_type = pack<T, Size>;
  using walk_type = row_walk<Size, Aligned>;

  /// The wave's part of shared memory starts at `offset`.
  FUSEDOPS_DEVICE run_buffer(const walk_type& walk, int offset, int slots) {
    const int in_wave = device::thread_index() & (device::wave_size() - 1);
    if constexpr (Aligned) {
      own_ = shared_place(offset + in_wave * pack_bytes);
    } else {
      const int earlier_runs = in_wave >> trailing_zeros(walk.run());
      own_ = shared_place(offset + 16 * earlier_runs + ((in_wave - walk.lane()) * slots + walk.lane()) * pack_bytes);
    }
    own_ = kept(own_);
  }

  /// The same buffer in another stage.
  FUSEDOPS_DEVICE run_buffer moved_by(int bytes) const {
    run_buffer moved = *this;
    moved.own_ += bytes;
    return moved;
  }

  FUSEDOPS_DEVICE pack_type read(const walk_type& walk, int slot) const {
    return load_aligned<pack_type>(at_place<pack_type>(place_of(walk, slot)));
  }

  template <class U>
  FUSEDOPS_DEVICE void write(const walk_type& walk, int slot, const pack<U, Size>& value) const {
    static_assert(sizeof(U) == sizeof(T));
    store_aligned(at_place<pack_type>(place_of(walk, slot)), value);
  }

  /// Starts copying one pack of an aligned row, which begins at `row`.
  FUSEDOPS_DEVICE void request_pack(const walk_type& walk, int slot, const T* row) const {
    const auto at = walk.whole_at(slot);
    FUSEDOPS_UNROLL
    for (int part = 0; part < pack_bytes; part += chunk) {
      if (walk.has(slot)) copy_chunk(place_of(walk, slot) + part, reinterpret_cast<const char*>(row + at.col) + part);
    }
  }

  /// Starts copying the first `slots` slots of a misaligned row, and returns the shift that they will have.
  /// Chunks that have no `wanted` column are left out. A lane starts `Batch` of them in each turn of its loop.
  template <int Batch = 1, class Range = none_t>
  FUSEDOPS_DEVICE int request_slice(const walk_type& walk, int slots, const matrix_view<const T>& view,
                                    [[maybe_unused]] Range wanted = {}) const {
    const row_slice slice = walk.slice(slots);
    const char* first = reinterpret_cast<const char*>(view.data + slice.row * view.stride + slice.first_col);
    const int shift = bytes_past_boundary<chunk_words<pack_type>>(first);
    const int bytes = slice.cols * bytes_of<T>;
    const int place = own_ - slice.lane * pack_bytes;
    int start = slice.lane * chunk;
    int end = bytes > 0 ? shift + bytes : 0;
    if constexpr (!std::is_same_v<Range, none_t>) {
      const column_range part = wanted.part_in(slice);
      start += (shift + part.first * bytes_of<T>)&-chunk;
      end = part.end > part.first ? shift + part.end * bytes_of<T> : 0;
    }
    // Chunks may reach into the neighbouring rows, but never out of the matrix.
    if (slice.row > 0 && slice.row + 1 < view.rows && view.stride >= Size) {
      const char* from = kept_global(first - shift);
      const int step = slice.lanes * chunk;
      FUSEDOPS_NO_UNROLL
      for (; start < end; start += Batch * step) {
        FUSEDOPS_UNROLL
        for (int i = 0; i < Batch; ++i) {
          const int part = start + i * step;
          if (part < end) copy_chunk(place + part, from + static_cast<unsigned>(part));
        }
      }
    } else {
      FUSEDOPS_NO_UNROLL
      for (int part = start; part < end; part += slice.lanes * chunk) {
        if (part >= shift && part + chunk <= end) {
          copy_chunk(place + part, first + (part - shift));
        } else {
          FUSEDOPS_NO_UNROLL
          for (int byte = larger(part, shift); byte < smaller(part + chunk, end); byte += bytes_of<T>) {
            *at_place<T>(place + byte) = *reinterpret_cast<const T*>(first + (byte - shift));
          }
        }
      }
    }
    return shift;
  }

  /// A pack of a slice that has landed and been made visible by `sync_wave`. What follows the end of the row is
  /// still in it. Until the next `sync_wave`, the lane to the left may be reading this slot's place too.
  FUSEDOPS_DEVICE pack_type read_shifted(const walk_type& walk, int slot, int shift) const {
    return shifted_at(place_of(walk, slot), shift);
  }

  /// Copies the first `slots` slots out to a misaligned row. The whole wave must call it.
  template <class U>
  FUSEDOPS_DEVICE void flush(const walk_type& walk, int slots, const matrix_view<U>& view) const {
    static_assert(sizeof(U) == sizeof(T));
    device::sync_wave();
    const row_slice slice = walk.slice(slots);
    char* first = reinterpret_cast<char*>(kept_global(view.data + slice.row * view.stride + slice.first_col));
    const int bytes = slice.cols * bytes_of<T>;
    const int place = own_ - slice.lane * pack_bytes;
    const int head = smaller(-bytes_past_boundary<chunk_words<pack_type>>(first) & (chunk - 1), bytes);
    const int body = (bytes - head) & -pack_bytes;
    FUSEDOPS_NO_UNROLL
    for (int part = slice.lane * pack_bytes; part < body; part += slice.lanes * pack_bytes) {
      store_aligned(first + static_cast<unsigned>(head + part), shifted_at(place + part, head));
    }
    FUSEDOPS_NO_UNROLL
    for (int loose = slice.lane * bytes_of<T>; loose < bytes - body; loose += slice.lanes * bytes_of<T>) {
      const int byte = loose < head ? loose : loose + body;
      *reinterpret_cast<U*>(first + byte) = *at_place<U>(place + byte);
    }
  }

 private:
  static constexpr int pack_bytes = bytes_of<pack_type>;
  static constexpr int chunk = chunk_bytes<pack_type>;

  /// Aligned slots are a whole wave apart, even for short rows, which makes their offsets constants.
  FUSEDOPS_DEVICE int place_of(const walk_type& walk, int slot) const {
    return own_ + slot * (Aligned ? device::wave_size() : walk.run()) * pack_bytes;
  }

  FUSEDOPS_DEVICE static pack_type shifted_at(int place, int shift) {
    constexpr int granule = 4 * granule_words<pack_type>;
    return load_shifted<pack_type>(at_place<char>(place + (shift & -granule), pack_bytes + granule),
                                   shift & (granule - 1));
  }

  FUSEDOPS_DEVICE static void copy_chunk(int place, const char* from) {
    async_copy<chunk_words<pack_type>>(at_place<char>(place, chunk), from);
  }

  int own_;  ///< where the thread's first pack is
};

template <class Input>
inline constexpr bool is_plain_input = false;
template <class T>
inline constexpr bool is_plain_input<matrix_input<T>> = true;

/// Whether a misaligned row of `Output` can leave through a buffer of `T`.
template <class Output, class T>
inline constexpr bool leaves_through = written<Output>::element_bytes == bytes_of<T>;

}  // namespace detail
FUSEDOPS_END_NAMESPACE
