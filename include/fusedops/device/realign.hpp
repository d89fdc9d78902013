// Whole packs at any address, through aligned accesses only.
//
// A pack that starts `shift` bytes past an aligned address straddles one more aligned chunk than its size suggests.
// Loading that window and shifting it in registers costs a few integer instructions, where element-sized accesses
// would cost most of the bandwidth.
#pragma once

#include "pack.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// The words of one access: the whole pack, or 16 bytes of it.
template <class Pack>
inline constexpr int chunk_words = Pack::word_count < 4 ? Pack::word_count : 4;

template <class Pack>
inline constexpr int chunk_bytes = 4 * chunk_words<Pack>;

template <class Pack>
using pack_window = words<Pack::word_count + chunk_words<Pack>>;

template <class Pack>
FUSEDOPS_DEVICE int shift_of(const void* address) {
  return static_cast<int>(address_of(address) % chunk_bytes<Pack>);
}

template <class Pack>
FUSEDOPS_DEVICE Pack load_aligned(const void* from) {
  constexpr int chunk = chunk_words<Pack>;
  Pack loaded;
  FUSEDOPS_UNROLL
  for (int first = 0; first < Pack::word_count; first += chunk) {
    const words<chunk> part = load_words<chunk>(static_cast<const std::uint32_t*>(from) + first);
    FUSEDOPS_UNROLL
    for (int i = 0; i < chunk; ++i) loaded.word[first + i] = part.word[i];
  }
  return loaded;
}

template <class Pack>
FUSEDOPS_DEVICE void store_aligned(void* to, const Pack& stored) {
  constexpr int chunk = chunk_words<Pack>;
  FUSEDOPS_UNROLL
  for (int first = 0; first < Pack::word_count; first += chunk) {
    words<chunk> part;
    FUSEDOPS_UNROLL
    for (int i = 0; i < chunk; ++i) part.word[i] = stored.word[first + i];
    store_words(static_cast<std::uint32_t*>(to) + first, part);
  }
}

/// The pack that starts `shift` bytes into the window. Selects, because a run-time index would spill the registers.
template <class Pack>
FUSEDOPS_DEVICE Pack cut_window(pack_window<Pack> window, int shift) {
  constexpr int window_words = Pack::word_count + chunk_words<Pack>;
  FUSEDOPS_UNROLL
  for (int step = chunk_words<Pack> / 2; step > 0; step /= 2) {
    const bool moves = (shift & (4 * step)) != 0;
    FUSEDOPS_UNROLL
    for (int i = 0; i + step < window_words; ++i) {
      // Copies, because between two array elements clang selects the address, which is a run-time index again.
      const std::uint32_t moved = window.word[i + step];
      const std::uint32_t unmoved = window.word[i];
      window.word[i] = moves ? moved : unmoved;
    }
  }
  Pack cut;
  FUSEDOPS_UNROLL
  for (int i = 0; i < Pack::word_count; ++i) cut.word[i] = funnel_shift(window.word[i], window.word[i + 1], 8 * shift);
  return cut;
}

/// The pack at `aligned + shift`. Unless `shift` is zero, the chunk after the aligned pack must be readable too.
template <class Pack>
FUSEDOPS_DEVICE Pack load_shifted(const char* aligned, int shift) {
  constexpr int chunk = chunk_words<Pack>;
  const Pack body = load_aligned<Pack>(aligned);
  words<chunk> overhang{};
  if (shift != 0) overhang = load_words<chunk>(aligned + sizeof(Pack));
  pack_window<Pack> window;
  FUSEDOPS_UNROLL
  for (int i = 0; i < Pack::word_count; ++i) window.word[i] = body.word[i];
  FUSEDOPS_UNROLL
  for (int i = 0; i < chunk; ++i) window.word[Pack::word_count + i] = overhang.word[i];
  return cut_window<Pack>(window, shift);
}

/// The last `shift` bytes of the previous lane's pack, followed by the start of `own`. The whole wave must call it.
template <class Pack>
FUSEDOPS_DEVICE Pack join_with_left(const Pack& own, int shift) {
  constexpr int chunk = chunk_words<Pack>;
  words<chunk> end;
  FUSEDOPS_UNROLL
  for (int i = 0; i < chunk; ++i) end.word[i] = own.word[Pack::word_count - chunk + i];
  end = device::shuffle(end, larger(device::thread_index() - 1, 0));
  pack_window<Pack> window;
  FUSEDOPS_UNROLL
  for (int i = 0; i < chunk; ++i) window.word[i] = end.word[i];
  FUSEDOPS_UNROLL
  for (int i = 0; i < Pack::word_count; ++i) window.word[chunk + i] = own.word[i];
  return cut_window<Pack>(window, chunk_bytes<Pack> - shift);
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
