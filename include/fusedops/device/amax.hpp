// Largest magnitudes: of a pack, of neighbouring lanes, and of a tensor. NaN wins every comparison. A maximum does not
// depend on the order, so the atomics here keep results reproducible.
#pragma once

#include "cell.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

template <int Size>
FUSEDOPS_DEVICE float amax_of(const floats<Size>& values) {
  float amax = larger_magnitude(values[0], values[1]);
  FUSEDOPS_UNROLL
  for (int i = 2; i < Size; ++i) amax = larger_magnitude(amax, values[i]);
  return amax;
}

/// Of the elements that exist.
template <class Site>
FUSEDOPS_DEVICE float amax_of(const Site& at, floats<Site::size> values) {
  if (!Site::aligned && at.count < Site::size) fill_from(values, at.count, 0);
  return at.count > 0 ? amax_of(values) : 0;
}

/// Of each aligned group of `Lanes`. The whole wave must call it.
template <int Lanes, int FirstDistance = 1>
FUSEDOPS_DEVICE float amax_across(float amax) {
  FUSEDOPS_UNROLL
  for (int distance = FirstDistance; distance < Lanes; distance *= 2)
    amax = larger_magnitude(amax, shuffle_across(amax, distance));
  return amax;
}

/// Each lane has an amax for each of `Count` lines. It gets that of line `lane % Count`, over its group of `Lanes`.
/// Every step halves the lines that a lane still has, so all of them cost little more than one.
template <int Lanes, int Count, int Left>
FUSEDOPS_DEVICE float deal_amaxes(const floats<Left>& amaxes) {
  if constexpr (Left == 1) {
    return amax_across<Lanes, Count>(amaxes[0]);
  } else {
    constexpr int half = Left / 2;
    // A mask, because the compiler turns a choice between two elements into an index, which spills the array.
    const std::uint32_t keeps_late = (device::thread_index() & half) != 0 ? ~0U : 0;
    floats<half> own;
    FUSEDOPS_UNROLL
    for (int i = 0; i < half; ++i) {
      const std::uint32_t swap = (bits_in(amaxes[i]) ^ bits_in(amaxes[i + half])) & keeps_late;
      own[i] = larger_magnitude(float_of(bits_in(amaxes[i]) ^ swap),
                                shuffle_across(float_of(bits_in(amaxes[i + half]) ^ swap), half));
    }
    return deal_amaxes<Lanes, Count>(own);
  }
}

template <class Line, int Lines>
FUSEDOPS_DEVICE float amax_of(const cell<Line, Lines>& values) {
  float amax = amax_of(to_floats(values.line[0]));
  FUSEDOPS_UNROLL
  for (int line = 1; line < Lines; ++line) amax = larger_magnitude(amax, amax_of(to_floats(values.line[line])));
  return amax;
}

/// Nearly all callers find a larger value there already, and so skip the atomic, which would be a bottleneck.
FUSEDOPS_DEVICE void raise_amax(float* stored, float amax) {
  auto* word = reinterpret_cast<std::uint32_t*>(stored);
  if (bits_in(amax) > peek(word)) atomic_max(word, bits_in(amax));
}

/// The whole wave must call it.
FUSEDOPS_DEVICE void raise_amax_from_wave(float* stored, float amax) {
  const std::uint32_t largest = largest_in_wave(bits_in(amax));
  if ((device::thread_index() & (device::wave_size() - 1)) == 0) raise_amax(stored, float_of(largest));
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
