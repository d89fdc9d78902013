// MFMA. ../cuda/matrix_intrinsics.hpp documents the names that they share.
#pragma once

#include "../matrix/mfma_tile.hpp"

#if !defined(__HIP_DEVICE_COMPILE__) || defined(__gfx950__)
#define FUSEDOPS_MFMA_GENERATION 95
#elif defined(__gfx942__)
#define FUSEDOPS_MFMA_GENERATION 94
#elif defined(__gfx90a__)
#define FUSEDOPS_MFMA_GENERATION 90
#else
#define FUSEDOPS_MFMA_GENERATION 0
#endif

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// gfx942 and gfx950 read the same FP8 instructions' bytes as different formats. A context that names one of them
/// refuses the other.
template <class Arch, class T>
inline constexpr bool multiplies = FUSEDOPS_MFMA_GENERATION >= (is_fp8<T> ? 94 : 90);

inline constexpr bool widens_fp8 = false;

FUSEDOPS_DEVICE void async_copy_or_zero(int place, const void* from, bool exists) {
  store_words(at_place<words<4>>(place), exists ? load_words<4>(from) : words<4>{});
}

struct mfma_unit {
  template <class T>
  static constexpr int words_of = FUSEDOPS_MFMA_GENERATION == 95 && !is_fp8<T> ? 4 : 2;

  /// Adds 16 rows times 16 columns to the lane's four sums.
  template <class A, class B, int Words>
  FUSEDOPS_DEVICE static void multiply(const words<Words>& a, const words<Words>& b, float* sums) {
    const auto result = product<A, B>(a, b, vector_of<float, 4>{sums[0], sums[1], sums[2], sums[3]});
    FUSEDOPS_UNROLL
    for (int i = 0; i < 4; ++i) sums[i] = result[i];
  }

 private:
  template <class T, int Size>
  using vector_of = T __attribute__((ext_vector_type(Size)));

  template <class A, class B, int Words>
  FUSEDOPS_DEVICE static vector_of<float, 4> product(const words<Words>& a, const words<Words>& b,
                                                     vector_of<float, 4> c) {
    if constexpr (is_fp8<A>) {
      const auto x = bit_cast<long>(a);
      const auto y = bit_cast<long>(b);
      constexpr bool a_is_e4m3 = is_one_of<A, e4m3, e4m3_fnuz>;
      constexpr bool b_is_e4m3 = is_one_of<B, e4m3, e4m3_fnuz>;
      if constexpr (a_is_e4m3 && b_is_e4m3) return __builtin_amdgcn_mfma_f32_16x16x32_fp8_fp8(x, y, c, 0, 0, 0);
      if constexpr (a_is_e4m3) return __builtin_amdgcn_mfma_f32_16x16x32_fp8_bf8(x, y, c, 0, 0, 0);
      if constexpr (b_is_e4m3) return __builtin_amdgcn_mfma_f32_16x16x32_bf8_fp8(x, y, c, 0, 0, 0);
      return __builtin_amdgcn_mfma_f32_16x16x32_bf8_bf8(x, y, c, 0, 0, 0);
    } else if constexpr (std::is_same_v<A, f16>) {
      using halves = vector_of<_Float16, 2 * Words>;
      if constexpr (Words == 4) {
        return __builtin_amdgcn_mfma_f32_16x16x32_f16(bit_cast<halves>(a), bit_cast<halves>(b), c, 0, 0, 0);
      } else {
        return __builtin_amdgcn_mfma_f32_16x16x16f16(bit_cast<halves>(a), bit_cast<halves>(b), c, 0, 0, 0);
      }
    } else if constexpr (Words == 4) {
      using halves = vector_of<__bf16, 8>;
      return __builtin_amdgcn_mfma_f32_16x16x32_bf16(bit_cast<halves>(a), bit_cast<halves>(b), c, 0, 0, 0);
    } else {
      using halves = vector_of<short, 4>;
      return __builtin_amdgcn_mfma_f32_16x16x16bf16_1k(bit_cast<halves>(a), bit_cast<halves>(b), c, 0, 0, 0);
    }
  }
};

template <class Arch>
using matrix_tile = mfma_tile<mfma_unit>;

}  // namespace detail
FUSEDOPS_END_NAMESPACE

#undef FUSEDOPS_MFMA_GENERATION
