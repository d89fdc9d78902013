// Rows that travel to shared memory ahead of their use, in a ring of stages.
//
// A stage holds a copy of the aligned chunks that cover a team's slice of the row, so it keeps the row's misalignment
// and the reader shifts it away. Aligned rows are the special case in which each thread reads only what it copied.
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

/// What one team needs for one stage of one tensor. A misaligned slice overhangs by up to 16 bytes.
FUSEDOPS_HOST_DEVICE int staged_bytes(const row_layout& layout, int pack_bytes, bool aligned) {
  return round_up(layout.slots * layout.lanes * pack_bytes, 16) + (aligned ? 0 : 16);
}

template <class T, int Size, bool Aligned>
class staged_matrix {
 public:
  using pack_type = pack<T, Size>;
  static_assert(sizeof(pack_type) <= 32);

  /// The team's part of stage `s` is at `offset + s * stage_bytes` in shared memory.
  FUSEDOPS_DEVICE staged_matrix(matrix_view<const T> view, int offset, int stage_bytes)
      : view_(view), offset_(offset), stage_bytes_(stage_bytes) {}

  template <int Slots>
  FUSEDOPS_DEVICE void request(const row_walk<Size, Aligned>& walk, int stage) const {
    if (!walk.exists() || view_.data == nullptr) return;
    const row_slice slice = walk.slice(Slots);
    const char* first = reinterpret_cast<const char*>(view_.data + slice.row * view_.stride + slice.first_col);
    const int place = offset_ + stage * stage_bytes_;
    if constexpr (Aligned) {
      FUSEDOPS_UNROLL
      for (int slot = 0; slot < Slots; ++slot) {
        const int own = (slot * slice.lanes + slice.lane) * bytes_of<pack_type>;
        FUSEDOPS_UNROLL
        for (int part = 0; part < bytes_of<pack_type>; part += chunk) {
          if (walk.at(slot).count > 0) copy_chunk(place + own + part, first + own + part);
        }
      }
    } else {
      const int shift = shift_of<pack_type>(first);
      const int bytes = static_cast<int>(slice.last_col - slice.first_col) * bytes_of<T>;
      // Chunks may reach into the neighbouring rows, but never out of the matrix.
      const char* begin = reinterpret_cast<const char*>(view_.data);
      const char* end = reinterpret_cast<const char*>(view_.data + (view_.rows - 1) * view_.stride + view_.cols);
      const bool has_margins = first - begin >= chunk && end - first >= bytes + chunk;
      if (has_margins) {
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
  }

  /// The pack at `at`, which must have elements.
  FUSEDOPS_DEVICE pack_type read(const slot_site<Size, Aligned>& at, const device::team& team, int stage) const {
    const int place = offset_ + stage * stage_bytes_ + (at.slot * team.lanes() + team.lane()) * bytes_of<pack_type>;
    if constexpr (Aligned) {
      return load_aligned<pack_type>(device::shared<pack_type>(place));
    } else {
      const int shift = shift_of<pack_type>(view_.data + at.row * view_.stride);
      auto loaded = load_shifted<pack_type>(device::shared<char>(place, bytes_of<pack_type> + chunk), shift);
      if (at.count < Size) clear_from(loaded, at.count);
      return loaded;
    }
  }

  FUSEDOPS_DEVICE const matrix_view<const T>& view() const { return view_; }

 private:
  static constexpr int chunk = chunk_bytes<pack_type>;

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
  int offset_;
  int stage_bytes_;
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
