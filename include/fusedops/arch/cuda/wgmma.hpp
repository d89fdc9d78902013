// `wgmma`: a warpgroup multiplies 64 lines by 32 to 256 lines, over 32 bytes of depth. The second factor is in
// shared memory, and the first there or in registers.
//
// Warp w of the four has the first factor's lines from 16 w on. Sum 4 j + i of a lane belongs to line lane / 4 + 8 (i /
// 2) of those, and to line 8 j + 2 (lane % 4) + i % 2 of the second factor.
#pragma once

#include "hopper_intrinsics.hpp"
#include "matrix_intrinsics.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// A box of 64 rows by 128 bytes, as the copy engine leaves it.
inline constexpr int panel_rows = 64;
inline constexpr int panel_bytes = panel_rows * 128;

/// A factor in panels that are `PanelStep` bytes apart. Their rows are lines if `AlongDepth`, and else depths. Rows go
/// on where a panel ends, and columns in the next panel.
template <class T, bool AlongDepth, int PanelStep = panel_bytes>
struct panel_factor {
  using value_type = T;
  static constexpr int is_transposed = AlongDepth ? 0 : 1;
  static constexpr int parts = 4;  ///< instructions for the depth of a panel
  int place;

  FUSEDOPS_DEVICE std::uint64_t descriptor(int part) const {
    constexpr std::uint32_t swizzle_128_bytes = 1U << 30;
    constexpr std::uint32_t to_next_panel = (PanelStep / 16) << 16;
    constexpr std::uint32_t to_next_eight_rows = 1024 / 16;
    const int offset = AlongDepth ? part / parts * PanelStep + part % parts * 32 : part * 16 * 128;
    const auto start = static_cast<std::uint32_t>((place & 0x3FFFF) / 16 + offset / 16);
    return std::uint64_t{swizzle_128_bytes | to_next_eight_rows} << 32 | (to_next_panel + start);
  }
};

/// Comes before the first product, and after any other use of its sums.
FUSEDOPS_DEVICE void begin_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
FUSEDOPS_DEVICE void commit_products() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

/// Returns when at most the newest `Pending` groups are still running.
template <int Pending>
FUSEDOPS_DEVICE void await_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}

/// Keeps the compiler from moving a use of the sums across this point. It does not know that products run on.
template <int Count>
// NOLINTNEXTLINE(readability-non-const-parameter): the asm writes them
FUSEDOPS_DEVICE void pin_sums(float* sums) {
  FUSEDOPS_UNROLL
  for (int i = 0; i < Count; ++i) asm volatile("" : "+f"(sums[i])::"memory");
}

/// `start(a, b, part, adds, sums)` sets `Width / 2` sums to a product, or adds it to them. `add(a, b, part, sums)`
/// takes 16-bit values from registers, in the order of the eight sums that they were rounded from.
template <int Width>
struct warpgroup_product;

// An asm statement needs each register spelled out, and numbers its other operands after them.
#define FUSEDOPS_NAMES_32 "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15"
#define FUSEDOPS_NAMES_64 \
  FUSEDOPS_NAMES_32 ", %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define FUSEDOPS_NAMES_96 \
  FUSEDOPS_NAMES_64 ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47"
#define FUSEDOPS_NAMES_128 \
  FUSEDOPS_NAMES_96 ", %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define FUSEDOPS_NAMES_160 \
  FUSEDOPS_NAMES_128 ", %64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79"
#define FUSEDOPS_NAMES_192 \
  FUSEDOPS_NAMES_160 ", %80, %81, %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95"
#define FUSEDOPS_NAMES_224 \
  FUSEDOPS_NAMES_192 ", %96, %97, %98, %99, %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, %111"
#define FUSEDOPS_NAMES_256                                                                       \
  FUSEDOPS_NAMES_224                                                                             \
  ", %112, %113, %114, %115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126, " \
  "%127"
#define FUSEDOPS_FOUR_SUMS(i) "+f"(sums[i]), "+f"(sums[(i) + 1]), "+f"(sums[(i) + 2]), "+f"(sums[(i) + 3])
#define FUSEDOPS_SIXTEEN_SUMS(i) \
  FUSEDOPS_FOUR_SUMS(i), FUSEDOPS_FOUR_SUMS((i) + 4), FUSEDOPS_FOUR_SUMS((i) + 8), FUSEDOPS_FOUR_SUMS((i) + 12)
#define FUSEDOPS_SUMS_32 FUSEDOPS_SIXTEEN_SUMS(0)
#define FUSEDOPS_SUMS_64 FUSEDOPS_SUMS_32, FUSEDOPS_SIXTEEN_SUMS(16)
#define FUSEDOPS_SUMS_96 FUSEDOPS_SUMS_64, FUSEDOPS_SIXTEEN_SUMS(32)
#define FUSEDOPS_SUMS_128 FUSEDOPS_SUMS_96, FUSEDOPS_SIXTEEN_SUMS(48)
#define FUSEDOPS_SUMS_160 FUSEDOPS_SUMS_128, FUSEDOPS_SIXTEEN_SUMS(64)
#define FUSEDOPS_SUMS_192 FUSEDOPS_SUMS_160, FUSEDOPS_SIXTEEN_SUMS(80)
#define FUSEDOPS_SUMS_224 FUSEDOPS_SUMS_192, FUSEDOPS_SIXTEEN_SUMS(96)
#define FUSEDOPS_SUMS_256 FUSEDOPS_SUMS_224, FUSEDOPS_SIXTEEN_SUMS(112)

#define FUSEDOPS_WGMMA(width, form, a_name, b_name, adds_name, ending, ...)                                           \
  asm volatile("{.reg .pred adds; setp.ne.b32 adds, " adds_name ", 0;\nwgmma.mma_async.sync.aligned.m64n" #width form \
               " {" FUSEDOPS_NAMES_##width "}, " a_name ", " b_name ", adds, 1, 1" ending ";}"                        \
               : FUSEDOPS_SUMS_##width                                                                                \
               : "l"(a.descriptor(part)), "l"(b.descriptor(part)), "r"(adds ? 1 : 0), __VA_ARGS__)

#define FUSEDOPS_WGMMA_FROM_REGISTERS(width, type, a0, a1, a2, a3, b_name, transposed_name)                    \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #width "k16.f32." type "." type " {" FUSEDOPS_NAMES_##width \
               "}, {" a0 ", " a1 ", " a2 ", " a3 "}, " b_name ", 1, 1, 1, " transposed_name ";"                \
               : FUSEDOPS_SUMS_##width                                                                         \
               : "r"(a.word[0]), "r"(a.word[1]), "r"(a.word[2]), "r"(a.word[3]), "l"(b.descriptor(part)),      \
                 "n"(B::is_transposed))

#define FUSEDOPS_WGMMA_OF_WIDTH(width, a_name, b_name, adds_name, n0, n1, n2, n3)                                     \
  template <>                                                                                                         \
  struct warpgroup_product<width> {                                                                                   \
    template <class A, class B>                                                                                       \
    FUSEDOPS_DEVICE static void start(const A& a, const B& b, int part, bool adds, float* sums) {                     \
      constexpr int a_digit = exponent_digit<typename A::value_type>;                                                 \
      constexpr int b_digit = exponent_digit<typename B::value_type>;                                                 \
      if constexpr (is_fp8<typename A::value_type>) {                                                                 \
        FUSEDOPS_WGMMA(width, "k32.f32.e" n0 "m" n1 ".e" n2 "m" n3, a_name, b_name, adds_name, "", "n"(a_digit),      \
                       "n"(7 - a_digit), "n"(b_digit), "n"(7 - b_digit));                                             \
      } else if constexpr (std::is_same_v<typename A::value_type, bf16>) {                                            \
        FUSEDOPS_WGMMA(width, "k16.f32.bf16.bf16", a_name, b_name, adds_name, ", " n0 ", " n1, "n"(A::is_transposed), \
                       "n"(B::is_transposed));                                                                        \
      } else {                                                                                                        \
        FUSEDOPS_WGMMA(width, "k16.f32.f16.f16", a_name, b_name, adds_name, ", " n0 ", " n1, "n"(A::is_transposed),   \
                       "n"(B::is_transposed));                                                                        \
      }                                                                                                               \
    }                                                                                                                 \
    template <class B>                                                                                                \
    FUSEDOPS_DEVICE static void add(const words<4>& a, const B& b, int part, float* sums) {                           \
      if constexpr (std::is_same_v<typename B::value_type, bf16>) {                                                   \
        FUSEDOPS_WGMMA_FROM_REGISTERS(width, "bf16", a_name, b_name, adds_name, n0, n1, n2);                          \
      } else {                                                                                                        \
        FUSEDOPS_WGMMA_FROM_REGISTERS(width, "f16", a_name, b_name, adds_name, n0, n1, n2);                           \
      }                                                                                                               \
    }                                                                                                                 \
  };

// NOLINTBEGIN(bugprone-branch-clone, readability-non-const-parameter): the asm differs, and writes the sums
FUSEDOPS_WGMMA_OF_WIDTH(32, "%16", "%17", "%18", "%19", "%20", "%21", "%22")
FUSEDOPS_WGMMA_OF_WIDTH(64, "%32", "%33", "%34", "%35", "%36", "%37", "%38")
FUSEDOPS_WGMMA_OF_WIDTH(96, "%48", "%49", "%50", "%51", "%52", "%53", "%54")
FUSEDOPS_WGMMA_OF_WIDTH(128, "%64", "%65", "%66", "%67", "%68", "%69", "%70")
FUSEDOPS_WGMMA_OF_WIDTH(160, "%80", "%81", "%82", "%83", "%84", "%85", "%86")
FUSEDOPS_WGMMA_OF_WIDTH(192, "%96", "%97", "%98", "%99", "%100", "%101", "%102")
FUSEDOPS_WGMMA_OF_WIDTH(224, "%112", "%113", "%114", "%115", "%116", "%117", "%118")
FUSEDOPS_WGMMA_OF_WIDTH(256, "%128", "%129", "%130", "%131", "%132", "%133", "%134")
// NOLINTEND(bugprone-branch-clone, readability-non-const-parameter)

#undef FUSEDOPS_NAMES_32
#undef FUSEDOPS_NAMES_64
#undef FUSEDOPS_NAMES_96
#undef FUSEDOPS_NAMES_128
#undef FUSEDOPS_NAMES_160
#undef FUSEDOPS_NAMES_192
#undef FUSEDOPS_NAMES_224
#undef FUSEDOPS_NAMES_256
#undef FUSEDOPS_SUMS_32
#undef FUSEDOPS_SUMS_64
#undef FUSEDOPS_SUMS_96
#undef FUSEDOPS_SUMS_128
#undef FUSEDOPS_SUMS_160
#undef FUSEDOPS_SUMS_192
#undef FUSEDOPS_SUMS_224
#undef FUSEDOPS_SUMS_256
#undef FUSEDOPS_FOUR_SUMS
#undef FUSEDOPS_SIXTEEN_SUMS
#undef FUSEDOPS_WGMMA
#undef FUSEDOPS_WGMMA_FROM_REGISTERS
#undef FUSEDOPS_WGMMA_OF_WIDTH

}  // namespace detail
FUSEDOPS_END_NAMESPACE
