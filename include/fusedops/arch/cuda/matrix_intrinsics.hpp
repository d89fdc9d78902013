// `mma.sync` and `ldmatrix`.
#pragma once

#include "../matrix/mma_tile.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// The host pass says yes, and `has_code` asks the device.
template <class Arch, class T>
inline constexpr bool multiplies = FUSEDOPS_CUDA_ARCH == 0 || FUSEDOPS_CUDA_ARCH >= (is_fp8<T> ? 890 : 800);

/// Here FP8 `mma.sync` is conversions and an f16 product, and a fragment that is used again stays in twice the
/// registers.
inline constexpr bool widens_fp8 = FUSEDOPS_CUDA_ARCH >= 900 && FUSEDOPS_CUDA_ARCH < 1200;

/// An `async_copy` of 16 bytes, which writes zeros and reads nothing unless the source `exists`.
FUSEDOPS_DEVICE void async_copy_or_zero(int place, const void* from, bool exists) {
  asm volatile(
      "{.reg .pred absent; setp.eq.s32 absent, %2, 0; cp.async.cg.shared.global [%0], [%1], 16, absent;}" ::"r"(place),
      "l"(from), "r"(static_cast<int>(exists))
      : "memory");
}

#define FUSEDOPS_MMA(shape, types, ...)                                      \
  asm("mma.sync.aligned." shape ".row.col.f32." types                        \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])           \
      : "r"(a.word[0]), "r"(a.word[1]), "r"(a.word[2]), "r"(a.word[3]), "r"(b.word[0]), __VA_ARGS__)

/// The digits in an FP8 type's name.
template <class T>
inline constexpr int exponent_digit = std::is_same_v<T, e4m3> ? 4 : 5;

struct mma_unit {
  /// Four matrices of 8 rows of 16 bytes. Each lane names one row, and gets one word of each matrix.
  template <bool Transposed>
  FUSEDOPS_DEVICE static words<4> load_matrices(int place) {
    words<4> m{};
    if constexpr (Transposed) {  // NOLINT(bugprone-branch-clone): other asm
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(m.word[0]), "=r"(m.word[1]), "=r"(m.word[2]), "=r"(m.word[3])
                   : "r"(place)
                   : "memory");
    } else {
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(m.word[0]), "=r"(m.word[1]), "=r"(m.word[2]), "=r"(m.word[3])
                   : "r"(place)
                   : "memory");
    }
    return m;
  }

  /// Adds 16 rows times 8 columns, over 32 bytes of depth, to the lane's four sums.
  template <class A, class B>
  // NOLINTNEXTLINE(readability-non-const-parameter): the asm writes them
  FUSEDOPS_DEVICE static void multiply(const words<4>& a, const words<2>& b, float* sums) {
    if constexpr (std::is_same_v<A, bf16>) {  // NOLINT(bugprone-branch-clone): other asm
      FUSEDOPS_MMA("m16n8k16", "bf16.bf16", "r"(b.word[1]));
    } else if constexpr (std::is_same_v<A, f16>) {
      FUSEDOPS_MMA("m16n8k16", "f16.f16", "r"(b.word[1]));
    } else {
      FUSEDOPS_MMA("m16n8k32", "e%10m%11.e%12m%13", "r"(b.word[1]), "n"(exponent_digit<A>), "n"(7 - exponent_digit<A>),
                   "n"(exponent_digit<B>), "n"(7 - exponent_digit<B>));
    }
  }
};

#undef FUSEDOPS_MMA

template <class Arch>
using matrix_tile = mma_tile<mma_unit>;

}  // namespace detail
FUSEDOPS_END_NAMESPACE
