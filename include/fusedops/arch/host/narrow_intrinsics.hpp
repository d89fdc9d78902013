// The device-side primitives of quantization on the host back end. ../cuda/narrow_intrinsics.hpp documents each.
#pragma once

#include "../software_conversions.hpp"
#include "intrinsics.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

inline constexpr bool casts_fp8_in_hardware = false;

inline float exact_add(float a, float b) { return a + b; }
inline float exact_divide(float a, float b) { return a / b; }

inline float exact_multiply(float a, float b) {
  const volatile float product = a * b;  // or a compiler for a CPU with FMA may fuse it into the next sum
  return product;
}

inline float larger_magnitude(float a, float b) { return larger_magnitude_in_software(a, b); }

inline std::uint32_t largest_in_wave(std::uint32_t value) {
  for (int distance = 1; distance < device::wave_size(); distance *= 2) {
    value = larger(value, shuffle_across(value, distance));
  }
  return value;
}

inline std::uint32_t peek(const std::uint32_t* word) { return __atomic_load_n(word, __ATOMIC_RELAXED); }

inline void atomic_max(std::uint32_t* word, std::uint32_t value) {
  std::uint32_t seen = peek(word);
  while (seen < value && !__atomic_compare_exchange_n(word, &seen, value, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
  }
}

template <class T>
std::uint32_t encode_narrow_pair(float low, float high) {
  return encode_pair_in_software<T>(low, high);
}

template <class T>
float_pair decode_narrow_pair(std::uint32_t codes) {
  return decode_pair_in_software<T>(codes);
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
