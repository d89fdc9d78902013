// Loads and stores a pack of a view, at any alignment and without touching a byte outside its row.
#pragma once

#include "../core/views.hpp"
#include "realign.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

template <class T>
using bits_of =
    std::conditional_t<sizeof(T) == 4, std::uint32_t, std::conditional_t<sizeof(T) == 2, std::uint16_t, std::uint8_t>>;

template <class T>
inline constexpr int elements_per_word = 4 / bytes_of<T>;

template <int Size, class T>
FUSEDOPS_DEVICE pack<T, Size> load_elements(const T* from, int count) {
  pack<T, Size> loaded{};
  FUSEDOPS_UNROLL
  for (int i = 0; i < Size; ++i) {
    T element{};
    if (i < count) element = from[i];
    const std::uint32_t bits = bit_cast<bits_of<T>>(element);
    loaded.word[i / elements_per_word<T>] |= bits << (8 * bytes_of<T> * (i % elements_per_word<T>));
  }
  return loaded;
}

/// Stores the elements in [first, last).
template <class T, int Size>
FUSEDOPS_DEVICE void store_elements(T* to, const pack<T, Size>& stored, int first, int last) {
  const unsigned chosen = (1U << last) - (1U << first);
  FUSEDOPS_UNROLL
  for (int i = 0; i < Size; ++i) {
    const std::uint32_t bits = stored.word[i / elements_per_word<T>] >> (8 * bytes_of<T> * (i % elements_per_word<T>));
    const T element = bit_cast<T>(static_cast<bits_of<T>>(bits));
    if ((chosen & (1U << i)) != 0) to[i] = element;
  }
}

/// Zeroes the elements from `count` on.
template <class T, int Size>
FUSEDOPS_DEVICE void clear_from(pack<T, Size>& stored, int count) {
  FUSEDOPS_UNROLL
  for (int i = 0; i < pack<T, Size>::word_count; ++i) {
    const int kept_bits = clamped(8 * bytes_of<T> * count - 32 * i, 0, 32);
    stored.word[i] &= kept_bits == 32 ? ~0U : (1U << kept_bits) - 1;
  }
}

/// The aligned kernels are the ones where repeating this for every pack would show.
template <bool Aligned, class T>
FUSEDOPS_DEVICE T* row_start(const matrix_view<T>& view, index_t row) {
  return Aligned ? global_row(view.data, row, view.stride) : view.data + row * view.stride;
}

template <int Size, class T, bool Aligned>
FUSEDOPS_DEVICE pack<std::remove_const_t<T>, Size> load_from_row(T* row, [[maybe_unused]] index_t cols,
                                                                 const pack_site<Size, Aligned>& at) {
  using pack_type = pack<std::remove_const_t<T>, Size>;
  pack_type loaded{};
  if (at.count > 0) {
    const T* from = row + at.col;
    if constexpr (Aligned) {
      loaded = load_aligned<pack_type>(from);
    } else {
      const int shift = shift_of<pack_type>(from);
      const bool window_is_in_row = at.col > 0 && at.col + 2 * index_t{Size} <= cols;
      if (shift == 0 ? at.count == Size : window_is_in_row) {
        loaded = load_shifted<pack_type>(reinterpret_cast<const char*>(from) - shift, shift);
      } else {
        loaded = load_elements<Size>(from, at.count);
      }
    }
  }
  return loaded;
}

}  // namespace detail

/// The pack of `view` at `at`. Elements that do not exist read as zero.
template <class T, int Size, bool Aligned>
FUSEDOPS_DEVICE pack<std::remove_const_t<T>, Size> load_pack(const matrix_view<T>& view,
                                                             const pack_site<Size, Aligned>& at) {
  return detail::load_from_row<Size>(detail::row_start<Aligned>(view, at.row), view.cols, at);
}

/// The pack of a per-column vector. A vector that is left out reads as zeros.
template <class T, int Size, bool Aligned>
FUSEDOPS_DEVICE pack<std::remove_const_t<T>, Size> load_pack(const vector_view<T>& view, pack_site<Size, Aligned> at) {
  if (view.data == nullptr) at.count = 0;
  return detail::load_from_row<Size>(view.data, view.size, at);
}

/// Stores the elements of `stored` that exist. Every lane of the wave must call it, those with no elements too.
///
/// In a misaligned row, each lane writes the aligned span that its pack starts in, which begins with the end of its
/// left neighbour's pack. Only the two ends of a wave's run are written element by element.
template <class T, int Size, bool Aligned>
FUSEDOPS_DEVICE void store_pack(const matrix_view<T>& view, const pack_site<Size, Aligned>& at,
                                const pack<T, Size>& stored) {
  T* to = detail::row_start<Aligned>(view, at.row) + at.col;
  if constexpr (Aligned) {
    if (at.count > 0) detail::store_aligned(to, stored);
  } else {
    const int shift = detail::shift_of<pack<T, Size>>(to);
    const pack<T, Size> span = detail::join_with_left(stored, shift);
    const bool is_whole = at.count == Size;
    if (is_whole && shift == 0) {
      detail::store_aligned(to, stored);
    } else {
      const int in_own_span = Size - shift / detail::bytes_of<T>;
      const bool writes_span = is_whole && at.has_left;
      const bool right_writes_span = is_whole && at.has_right && at.col + 2 * index_t{Size} <= view.cols;
      if (writes_span) detail::store_aligned(reinterpret_cast<char*>(to) - shift, span);
      const int first = writes_span ? in_own_span : 0;
      const int last = right_writes_span ? in_own_span : at.count;
      if (first < last) detail::store_elements(to, stored, first, last);
    }
  }
}

FUSEDOPS_END_NAMESPACE
