// Whole packs at any address, through aligned accesses only.
//
// A misaligned pack straddles one more aligned granule than its size suggests. Moving that window and shifting it in
// registers costs a few integer instructions, where element-sized accesses would cost most of the bandwidth.
#pragma once

#include "pack.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// The words of one access to an aligned pack: all of it, or 16 bytes.
template <class Pack>
inline constexpr int chunk_words = Pack::word_count < 4 ? Pack::word_count : 4;

template <class Pack>
inline constexpr int chunk_bytes = 4 * chunk_words<Pack>;

/// The words of one access to a misaligned pack. Four would need twice the selects, and one twice the accesses.
template <class Pack>
inline constexpr int granule_words = Pack::word_count < 2 ? 1 : 2;

template <int Words>
FUSEDOPS_DEVICE int bytes_past_boundary(const void* address) {
  return static_cast<int>(address_of(address) % sizeof(words<Words>));
}

template <class Pack>
FUSEDOPS_DEVICE bool is_aligned_for(const void* address) {
  return bytes_past_boundary<chunk_words<Pack>>(address) == 0;
}

/// Loads any object that is an array `word`, `Access` words at a time.
template <class Words, int Access>
FUSEDOPS_DEVICE Words load_in_parts(const void* from) {
  Words loaded;
  FUSEDOPS_UNROLL
  for (int first = 0; first < bytes_of<Words> / 4; first += Access) {
    const words<Access> part = load_words<Access>(static_cast<const std::uint32_t*>(from) + first);
    FUSEDOPS_UNROLL
    for (int i = 0; i < Access; ++i) loaded.word[first + i] = part.word[i];
  }
  return loaded;
}

template <int Count, class Words>
FUSEDOPS_DEVICE words<Count> words_from(const Words& all, int first) {
  words<Count> part;
  FUSEDOPS_UNROLL
  for (int i = 0; i < Count; ++i) part.word[i] = all.word[first + i];
  return part;
}

template <class Pack>
FUSEDOPS_DEVICE Pack load_aligned(const void* from) {
  return load_in_parts<Pack, chunk_words<Pack>>(from);
}

template <class Pack>
FUSEDOPS_DEVICE void store_aligned(void* to, const Pack& stored) {
  FUSEDOPS_UNROLL
  for (int first = 0; first < Pack::word_count; first += chunk_words<Pack>) {
    store_words(static_cast<std::uint32_t*>(to) + first, words_from<chunk_words<Pack>>(stored, first));
  }
}

/// The pack that starts `shift` bytes into the window. Selects, because a run-time index would spill the registers.
template <class Pack>
FUSEDOPS_DEVICE Pack cut_window(words<Pack::word_count + granule_words<Pack>> window, int shift) {
  if constexpr (granule_words<Pack> == 2) {
    const bool moves = (shift & 4) != 0;
    FUSEDOPS_UNROLL
    for (int i = 0; i <= Pack::word_count; ++i) {
      // Copies, because between two array elements clang selects the address, which is a run-time index again.
      const std::uint32_t moved = window.word[i + 1];
      const std::uint32_t unmoved = window.word[i];
      window.word[i] = moves ? moved : unmoved;
    }
  }
  Pack cut;
  FUSEDOPS_UNROLL
  for (int i = 0; i < Pack::word_count; ++i) cut.word[i] = funnel_shift(window.word[i], window.word[i + 1], 8 * shift);
  return cut;
}

/// The pack `shift` bytes after `boundary`, where `shift` is less than a granule. Reads a granule more than the pack.
template <class Pack>
FUSEDOPS_DEVICE Pack load_shifted(const char* boundary, int shift) {
  constexpr int granule = granule_words<Pack>;
  return cut_window<Pack>(load_in_parts<words<Pack::word_count + granule>, granule>(boundary), shift);
}

/// `own` without its first `skip` bytes, and then the start of the next lane's pack. The whole wave must call it.
template <class Pack>
FUSEDOPS_DEVICE Pack join_with_right(const Pack& own, int skip) {
  constexpr int granule = granule_words<Pack>;
  const words<granule> right = shuffle_from_right(words_from<granule>(own, 0));
  words<Pack::word_count + granule> window;
  FUSEDOPS_UNROLL
  for (int i = 0; i < Pack::word_count; ++i) window.word[i] = own.word[i];
  FUSEDOPS_UNROLL
  for (int i = 0; i < granule; ++i) window.word[Pack::word_count + i] = right.word[i];
  return cut_window<Pack>(window, skip);
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
