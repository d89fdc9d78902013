// The device-side primitives of quantization on HIP. ../cuda/narrow_intrinsics.hpp documents each.
#pragma once

#include "../software_conversions.hpp"
#include "intrinsics.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

FUSEDOPS_DEVICE float exact_add(float a, float b) {
#pragma clang fp contract(off) reassociate(off)
  return a + b;
}

FUSEDOPS_DEVICE float exact_multiply(float a, float b) {
#pragma clang fp contract(off) reassociate(off)
  return a * b;
}

/// Flags can make a float division approximate. One in double still rounds to the right float, if the compiler cannot
/// see that it could be narrowed.
FUSEDOPS_DEVICE float exact_divide(float a, float b) {
  double wide = a;
  asm("" : "+v"(wide));
  return static_cast<float>(wide / b);
}

FUSEDOPS_DEVICE float larger_magnitude(float a, float b) { return larger_magnitude_in_software(a, b); }

FUSEDOPS_DEVICE std::uint32_t largest_in_wave(std::uint32_t value) {
  FUSEDOPS_UNROLL
  for (int distance = 1; distance < 64; distance *= 2) {
    if (distance < device::wave_size()) value = larger(value, shuffle_across(value, distance));
  }
  return value;
}

FUSEDOPS_DEVICE void atomic_max(std::uint32_t* word, std::uint32_t value) { atomicMax(word, value); }

FUSEDOPS_DEVICE std::uint32_t peek(const std::uint32_t* word) {
  return __hip_atomic_load(word, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}

#if defined(__gfx942__) || defined(__gfx950__)

inline constexpr bool casts_fp8_in_hardware = true;

// One instruction name means the FNUZ form on gfx942, and the OCP form on gfx950.
#if defined(__gfx942__)
template <class T>
inline constexpr bool converts_in_hardware = is_one_of<T, e4m3_fnuz, e5m2_fnuz>;
#else
template <class T>
inline constexpr bool converts_in_hardware = is_one_of<T, e4m3, e5m2>;
#endif

/// The instructions do not saturate, and the clamp that does loses NaN.
template <class T>
FUSEDOPS_DEVICE std::uint32_t encode_narrow_pair(float low, float high) {
  if constexpr (converts_in_hardware<T>) {
    const float a = __builtin_amdgcn_fmed3f(low, -largest_value<T>, largest_value<T>);
    const float b = __builtin_amdgcn_fmed3f(high, -largest_value<T>, largest_value<T>);
    const auto codes =
        static_cast<std::uint32_t>(format_of<T>::mantissa_bits == 3 ? __builtin_amdgcn_cvt_pk_fp8_f32(a, b, 0, false)
                                                                    : __builtin_amdgcn_cvt_pk_bf8_f32(a, b, 0, false));
    const auto is_nan = [](float value) { return (bits_in(value) & magnitude_mask) > infinity_bits; };
    return (is_nan(low) ? format_of<T>::nan_code : codes & 0xFFU) |
           (is_nan(high) ? format_of<T>::nan_code << 8 : codes & 0xFF00U);
  } else {
    return encode_pair_in_software<T>(low, high);
  }
}

template <class T>
FUSEDOPS_DEVICE float_pair decode_narrow_pair(std::uint32_t codes) {
  if constexpr (converts_in_hardware<T>) {
    const auto pair = format_of<T>::mantissa_bits == 3
                          ? __builtin_amdgcn_cvt_pk_f32_fp8(static_cast<int>(codes), false)
                          : __builtin_amdgcn_cvt_pk_f32_bf8(static_cast<int>(codes), false);
    return {pair[0], pair[1]};
  } else {
    return decode_pair_in_software<T>(codes);
  }
}

#else

inline constexpr bool casts_fp8_in_hardware = false;

template <class T>
FUSEDOPS_DEVICE std::uint32_t encode_narrow_pair(float low, float high) {
  return encode_pair_in_software<T>(low, high);
}

template <class T>
FUSEDOPS_DEVICE float_pair decode_narrow_pair(std::uint32_t codes) {
  return decode_pair_in_software<T>(codes);
}

#endif

}  // namespace detail
FUSEDOPS_END_NAMESPACE
