// The device-side primitives of quantization on CUDA. They are PTX, which --use_fast_math does not rewrite.
#pragma once

#include "../software_conversions.hpp"
#include "intrinsics.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// For the target of this compiler pass, so it may tune launch bounds but never choose a kernel.
inline constexpr bool casts_fp8_in_hardware = FUSEDOPS_CUDA_ARCH >= 890;

// IEEE arithmetic: one rounding, subnormals kept, never fused.

FUSEDOPS_DEVICE float exact_add(float a, float b) {
  asm("add.rn.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}

FUSEDOPS_DEVICE float exact_multiply(float a, float b) {
  asm("mul.rn.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}

FUSEDOPS_DEVICE float exact_divide(float a, float b) {
  asm("div.rn.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}

/// max(|a|, |b|), which is NaN if either is.
FUSEDOPS_DEVICE float larger_magnitude(float a, float b) {
#if FUSEDOPS_CUDA_ARCH >= 800
  asm("{.reg .f32 a, b; abs.f32 a, %0; abs.f32 b, %1; max.NaN.f32 %0, a, b;}" : "+f"(a) : "f"(b));
  return a;
#else
  return larger_magnitude_in_software(a, b);
#endif
}

/// The whole wave must call it.
FUSEDOPS_DEVICE std::uint32_t largest_in_wave(std::uint32_t value) {
#if FUSEDOPS_CUDA_ARCH >= 800
  return __reduce_max_sync(0xFFFFFFFFU, value);
#else
  FUSEDOPS_UNROLL
  for (int distance = 1; distance < 32; distance *= 2) value = larger(value, shuffle_across(value, distance));
  return value;
#endif
}

FUSEDOPS_DEVICE void atomic_max(std::uint32_t* word, std::uint32_t value) { atomicMax(word, value); }

/// A value that the word has had, while others change it atomically. It comes from the nearest cache.
FUSEDOPS_DEVICE std::uint32_t peek(const std::uint32_t* word) {
  std::uint32_t value = 0;
  asm volatile("ld.relaxed.cta.u32 %0, [%1];" : "=r"(value) : "l"(word));
  return value;
}

/// In the low bits. As a function of the magnitude, the code is the lowest of four lines, and adding 2^23 rounds each.
/// That leaves half of the work to the float units, which have twice the rate.
FUSEDOPS_DEVICE std::uint32_t e2m1_magnitude(float value) {
  const float a = fabsf(value);
  return bits_in(fminf(fminf(fmaf(a, 2, 0x1p23F), a + (0x1p23F + 2)), fminf(fmaf(a, 0.5F, 0x1p23F + 4), 0x1p23F + 7)));
}

// Two narrow values in the low bits of a word, the first lowest. Encoding saturates and rounds to nearest even. It
// takes products, whose NaN has no sign on the GPU.

template <class T>
FUSEDOPS_DEVICE std::uint32_t encode_narrow_pair(float low, float high) {
  std::uint16_t codes = 0;
  if constexpr (FUSEDOPS_CUDA_ARCH >= 890 && std::is_same_v<T, e4m3>) {  // NOLINT(bugprone-branch-clone): other asm
    asm("cvt.rn.satfinite.e4m3x2.f32 %0, %2, %1;" : "=h"(codes) : "f"(low), "f"(high));
  } else if constexpr (FUSEDOPS_CUDA_ARCH >= 890 && std::is_same_v<T, e5m2>) {
    asm("cvt.rn.satfinite.e5m2x2.f32 %0, %2, %1;" : "=h"(codes) : "f"(low), "f"(high));
#if defined(__CUDA_ARCH_FEAT_SM100_ALL) || defined(__CUDA_ARCH_FEAT_SM120_ALL)
  } else if constexpr (std::is_same_v<T, e2m1>) {
    asm("{.reg .b8 a; cvt.rn.satfinite.e2m1x2.f32 a, %2, %1; cvt.u16.u8 %0, a;}" : "=h"(codes) : "f"(low), "f"(high));
#else
  } else if constexpr (std::is_same_v<T, e2m1>) {
    const std::uint32_t signs = (bits_in(low) >> 28) | (bits_in(high) >> 24 & 0x80);
    codes = static_cast<std::uint16_t>(((e2m1_magnitude(high) * 16 + e2m1_magnitude(low)) & 0x77) | (signs & 0x88));
#endif
  } else {
    codes = static_cast<std::uint16_t>(encode_pair_in_software<T>(low, high));
  }
  return codes;
}

/// Higher bits of `codes` are ignored.
template <class T>
FUSEDOPS_DEVICE float_pair decode_narrow_pair(std::uint32_t codes) {
  if constexpr (std::is_same_v<T, e5m2>) {  // the high byte of an f16
    return decode_f16_pair(__byte_perm(codes, 0, 0x1404));
  } else if constexpr (FUSEDOPS_CUDA_ARCH >= 890 && std::is_same_v<T, e4m3>) {
    std::uint32_t halves = 0;
    asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(halves) : "h"(static_cast<std::uint16_t>(codes)));
    return decode_f16_pair(halves);
  } else {
    return decode_pair_in_software<T>(codes);
  }
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
