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

/// The pack of `element_at(i)` for the first `count` places, and then zeros.
template <class T, int Size, class ElementAt>
FUSEDOPS_DEVICE pack<T, Size> pack_from(int count, ElementAt element_at) {
  pack<T, Size> loaded{};
  FUSEDOPS_UNROLL
  for (int i = 0; i < Size; ++i) {
    T element{};
    if (i < count) element = element_at(i);
    const std::uint32_t bits = bit_cast<bits_of<T>>(element);
    loaded.word[i / elements_per_word<T>] |= bits << (8 * bytes_of<T> * (i % elements_per_word<T>));
  }
  return loaded;
}

/// Stores those elements from `First` to before `Last` that are in [first, last).
template <int First, int Last, class T, int Size>
FUSEDOPS_DEVICE void store_elements(T* to, const pack<T, Size>& stored, int first, int last) {
  FUSEDOPS_UNROLL
  for (int i = First; i < Last; ++i) {
    const std::uint32_t bits = stored.word[i / elements_per_word<T>] >> (8 * bytes_of<T> * (i % elements_per_word<T>));
    const T element = bit_cast<T>(static_cast<bits_of<T>>(bits));
    if (i >= first && i < last) to[i] = element;
  }
}

/// Each lane writes from the first granule boundary in its pack to the first one in its right neighbour's. So only
/// the two ends of a wave's run, and of the row, are written element by element.
template <class T, int Size>
FUSEDOPS_DEVICE void store_misaligned(T* to, const pack_site<Size, false>& at, const pack<T, Size>& stored) {
  using pack_type = pack<T, Size>;
  constexpr int granule = granule_words<pack_type>;
  constexpr int granule_elements = granule * elements_per_word<T>;
  const int skip = -bytes_past_boundary<granule>(to) & (4 * granule - 1);
  const pack_type span = join_with_right(stored, skip);
  if (at.is_inner) {
    auto* boundary = reinterpret_cast<std::uint32_t*>(reinterpret_cast<char*>(to) + skip);
    FUSEDOPS_UNROLL
    for (int first = 0; first < pack_type::word_count; first += granule) {
      if (first + granule < pack_type::word_count || at.right_has_next) {
        store_words(boundary + first, words_from<granule>(span, first));
      }
    }
    const int skipped = skip / bytes_of<T>;
    store_elements<0, granule_elements - 1>(to, stored, 0, at.left_is_inner ? 0 : skipped);
    store_elements<Size - granule_elements, Size>(to, stored,
                                                  at.right_has_next ? Size : Size - granule_elements + skipped, Size);
  } else if (at.count > 0) {
    store_elements<0, Size>(to, stored, 0, at.count);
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

}  // namespace detail

/// The pack of `view` at `at`. Elements that do not exist read as zero.
template <class T, int Size, bool Aligned>
FUSEDOPS_DEVICE pack<std::remove_const_t<T>, Size> load_pack(const matrix_view<T>& view,
                                                             const detail::pack_site<Size, Aligned>& at) {
  using pack_type = pack<std::remove_const_t<T>, Size>;
  pack_type loaded{};
  // Alignment is judged by the row, which is the same for all of its packs.
  const T* row = view.data + at.row * view.stride;
  if (Aligned ? at.count > 0 : at.count == Size && detail::is_aligned_for<pack_type>(row)) {
    loaded = detail::load_aligned<pack_type>(row + at.col);
  } else if (!Aligned && at.count > 0) {
    if (at.is_inner) {
      const int shift = detail::bytes_past_boundary<detail::granule_words<pack_type>>(row);
      loaded = detail::load_shifted<pack_type>(reinterpret_cast<const char*>(row + at.col) - shift, shift);
    } else {
      loaded = detail::pack_from<std::remove_const_t<T>, Size>(at.count, [&](int i) { return (row + at.col)[i]; });
    }
  }
  return loaded;
}

/// The pack of a per-column vector. A vector that is left out reads as zeros.
template <class T, int Size, bool Aligned>
FUSEDOPS_DEVICE pack<std::remove_const_t<T>, Size> load_pack(const vector_view<T>& view,
                                                             detail::pack_site<Size, Aligned> at) {
  if (view.data == nullptr) at.count = 0;
  return load_pack(detail::as_row(view), at);
}

/// Stores the elements of `stored` that exist. Every lane of the wave must call it, those with no elements too.
template <class T, int Size, bool Aligned>
FUSEDOPS_DEVICE void store_pack(const matrix_view<T>& view, const detail::pack_site<Size, Aligned>& at,
                                const pack<T, Size>& stored) {
  T* to = view.data + at.row * view.stride + at.col;
  if constexpr (Aligned) {
    if (at.count > 0) detail::store_aligned(to, stored);
  } else {
    detail::store_misaligned(to, at, stored);
  }
}

FUSEDOPS_END_NAMESPACE
