// Device-side primitives on CUDA. Conversions are PTX, so that no 16-bit header is parsed and no macro can remove them.
#pragma once

#include <cuda_runtime.h>

#include "../../core/dtypes.hpp"
#include "../device_facts.hpp"

#if defined(__CUDA_ARCH__)
#define FUSEDOPS_CUDA_ARCH __CUDA_ARCH__
#define FUSEDOPS_UNROLL _Pragma("unroll")
#define FUSEDOPS_NO_UNROLL _Pragma("unroll 1")
#else
#define FUSEDOPS_CUDA_ARCH 0
#define FUSEDOPS_UNROLL
#define FUSEDOPS_NO_UNROLL
#endif

FUSEDOPS_BEGIN_NAMESPACE
namespace device {

FUSEDOPS_DEVICE int thread_index() { return static_cast<int>(threadIdx.x); }
FUSEDOPS_DEVICE int block_threads() { return static_cast<int>(blockDim.x); }
FUSEDOPS_DEVICE int wave_size() { return 32; }
FUSEDOPS_DEVICE void sync_block() { __syncthreads(); }
FUSEDOPS_DEVICE void sync_wave() { __syncwarp(); }

/// The `value` of lane `source`, modulo the wave size. Every lane of the wave must call it.
template <class T>
FUSEDOPS_DEVICE T shuffle(const T& value, int source) {
  auto bits = detail::bit_cast<detail::words<sizeof(T) / 4>>(value);
  FUSEDOPS_UNROLL
  for (auto& word : bits.word) word = __shfl_sync(0xFFFFFFFFU, word, source);
  return detail::bit_cast<T>(bits);
}

/// `count` objects at `offset` bytes into the launch's shared memory.
template <class T>
FUSEDOPS_DEVICE T* shared(int offset, int /*count*/ = 1) {
  extern __shared__ uint4 launch_shared_memory[];
  return reinterpret_cast<T*>(reinterpret_cast<char*>(launch_shared_memory) + offset);
}

}  // namespace device

namespace FUSEDOPS_DETAIL {

// Memory. An access of `Count` words is one instruction, and needs an address aligned to its size.

template <int Count>
using machine_words = std::conditional_t<Count == 4, uint4, std::conditional_t<Count == 2, uint2, unsigned>>;

template <int Count>
FUSEDOPS_DEVICE words<Count> load_words(const void* from) {
  const machine_words<Count> value = *static_cast<const machine_words<Count>*>(from);
  if constexpr (Count == 4) {
    return {{value.x, value.y, value.z, value.w}};
  } else if constexpr (Count == 2) {
    return {{value.x, value.y}};
  } else {
    return {{value}};
  }
}

template <int Count>
FUSEDOPS_DEVICE void store_words(void* to, const words<Count>& value) {
  if constexpr (Count == 4) {
    *static_cast<uint4*>(to) = uint4{value.word[0], value.word[1], value.word[2], value.word[3]};
  } else if constexpr (Count == 2) {
    *static_cast<uint2*>(to) = uint2{value.word[0], value.word[1]};
  } else {
    *static_cast<unsigned*>(to) = value.word[0];
  }
}

// The same for global memory, in PTX. Under a condition, nvcc may take the plain forms apart into single words.

template <int Count>
FUSEDOPS_DEVICE words<Count> load_global(const void* from) {
  static_assert(Count == 2 || Count == 4);
  words<Count> value{};
  auto& word = value.word;
  const std::size_t address = __cvta_generic_to_global(from);
  if constexpr (Count == 4) {
    asm volatile("ld.global.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(word[0]), "=r"(word[1]), "=r"(word[2]), "=r"(word[3])
                 : "l"(address)
                 : "memory");
  } else {
    asm volatile("ld.global.v2.u32 {%0, %1}, [%2];" : "=r"(word[0]), "=r"(word[1]) : "l"(address) : "memory");
  }
  return value;
}

template <int Count>
FUSEDOPS_DEVICE void store_global(void* to, const words<Count>& value) {
  static_assert(Count == 2 || Count == 4);
  const auto& word = value.word;
  const std::size_t address = __cvta_generic_to_global(to);
  if constexpr (Count == 4) {
    asm volatile("st.global.v4.u32 [%0], {%1, %2, %3, %4};" ::"l"(address), "r"(word[0]), "r"(word[1]), "r"(word[2]),
                 "r"(word[3])
                 : "memory");
  } else {
    asm volatile("st.global.v2.u32 [%0], {%1, %2};" ::"l"(address), "r"(word[0]), "r"(word[1]) : "memory");
  }
}

/// For global memory that is not read again soon: its lines are the first to leave the cache.
template <int Count>
FUSEDOPS_DEVICE void store_streaming(void* to, const words<Count>& value) {
#if defined(__NVCC__)
  __stcs(static_cast<machine_words<Count>*>(to), bit_cast<machine_words<Count>>(value));
#else  // clang lacks it
  store_words(to, value);
#endif
}

/// Starts moving the line at `address` into the last-level cache.
FUSEDOPS_DEVICE void prefetch(const void* address) { asm volatile("prefetch.global.L2 [%0];" ::"l"(address)); }

/// Wraps around, and may advance in steps of a microsecond.
FUSEDOPS_DEVICE std::uint32_t clock_nanoseconds() {
  std::uint32_t now = 0;
  asm volatile("mov.u32 %0, %%globaltimer_lo;" : "=r"(now));
  return now;
}

/// Approximate: the hardware may sleep for anything from none to twice the time.
FUSEDOPS_DEVICE void sleep_nanoseconds(int duration) { __nanosleep(static_cast<unsigned>(duration)); }

FUSEDOPS_DEVICE void atomic_or(std::uint32_t* word, std::uint32_t bits) { atomicOr(word, bits); }

/// Returns the value before.
FUSEDOPS_DEVICE std::uint32_t atomic_increment(std::uint32_t* word) { return atomicAdd(word, 1U); }

FUSEDOPS_DEVICE unsigned shared_address(const void* pointer) {
  return static_cast<unsigned>(__cvta_generic_to_shared(pointer));
}

// A "place" is a position in the launch's shared memory that is cheaper to use than an offset: with clusters, finding
// the start of a block's own memory takes three instructions. Adding bytes to a place gives a place.

FUSEDOPS_DEVICE int shared_place(int offset) { return static_cast<int>(shared_address(device::shared<char>(offset))); }

template <class T>
FUSEDOPS_DEVICE T* at_place(int place, int /*count*/ = 1) {
  return static_cast<T*>(__cvta_shared_to_generic(static_cast<unsigned>(place)));
}

// Copies from global to shared memory that pass no register. They complete in groups, in order, and only the thread
// that waited for a group may read it without a barrier.

FUSEDOPS_DEVICE bool has_async_copy() { return FUSEDOPS_CUDA_ARCH >= 800; }

template <int Count>
FUSEDOPS_DEVICE void async_copy([[maybe_unused]] void* to, [[maybe_unused]] const void* from) {
#if FUSEDOPS_CUDA_ARCH >= 800
  if constexpr (Count == 4) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared_address(to)), "l"(from) : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(shared_address(to)), "l"(from), "n"(4 * Count)
                 : "memory");
  }
#endif
}

FUSEDOPS_DEVICE void async_commit() {
#if FUSEDOPS_CUDA_ARCH >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

/// Returns when at most the newest `Pending` groups are still in flight.
template <int Pending>
FUSEDOPS_DEVICE void async_wait() {
#if FUSEDOPS_CUDA_ARCH >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
#endif
}

// Clusters: blocks that run together and can write each other's shared memory.

FUSEDOPS_DEVICE bool has_clusters() { return FUSEDOPS_CUDA_ARCH >= 900; }

/// A barrier in two halves, which orders no memory: a block must have started before another writes to it.
FUSEDOPS_DEVICE void announce_start_to_cluster() {
#if FUSEDOPS_CUDA_ARCH >= 900
  asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory");
#endif
}

FUSEDOPS_DEVICE void await_cluster_start() {
#if FUSEDOPS_CUDA_ARCH >= 900
  asm volatile("barrier.cluster.wait;" ::: "memory");
#endif
}

FUSEDOPS_DEVICE void sync_cluster() {
#if FUSEDOPS_CUDA_ARCH >= 900
  asm volatile("barrier.cluster.arrive;\n\tbarrier.cluster.wait;" ::: "memory");
#endif
}

/// Writes `value` to the place in block `rank`'s shared memory that `local` has in ours.
FUSEDOPS_DEVICE void store_in_block([[maybe_unused]] int rank, [[maybe_unused]] float* local,
                                    [[maybe_unused]] float value) {
#if FUSEDOPS_CUDA_ARCH >= 900
  unsigned remote = 0;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(remote) : "r"(shared_address(local)), "r"(rank));
  asm volatile("st.shared::cluster.f32 [%0], %1;" ::"r"(remote), "f"(value) : "memory");
#endif
}

// Arithmetic. The approximations are within 2 ulp, with or without --use_fast_math. exp2 and the reciprocal flush
// subnormals.

FUSEDOPS_DEVICE float fast_exp2(float x) {
  float result = 0;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}

/// Near 1 its error is 2^-22 in absolute terms. It flushes subnormals.
FUSEDOPS_DEVICE float fast_log2(float x) {
  float result = 0;
  asm("lg2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}

FUSEDOPS_DEVICE float fast_reciprocal(float x) {
  float result = 0;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}

FUSEDOPS_DEVICE float fast_sqrt(float x) {
  float result = 0;
  asm("sqrt.approx.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}

FUSEDOPS_DEVICE float fast_rsqrt(float x) { return rsqrtf(x); }
FUSEDOPS_DEVICE float multiply_add(float a, float b, float c) { return fmaf(a, b, c); }

/// Makes the compiler keep a value in a register, by hiding where it came from. Left alone it computes whatever follows
/// from the thread index again at each use, and keeps a row's unpacked floats between passes, in twice the registers.
template <class Word>
FUSEDOPS_DEVICE Word kept(Word value) {
  asm volatile("" : "+r"(value));
  return value;
}

FUSEDOPS_DEVICE index_t kept(index_t value) {
  asm volatile("" : "+l"(value));
  return value;
}

/// The same for a pointer to global memory.
template <class T>
FUSEDOPS_DEVICE T* kept_global(T* pointer) {
  std::size_t address = __cvta_generic_to_global(pointer);
  asm volatile("" : "+l"(address));
  return static_cast<T*>(__cvta_global_to_generic(address));
}

/// The value of the lane whose number differs from ours in the bits of `distance`. The whole wave must call it.
template <class T>
FUSEDOPS_DEVICE T shuffle_across(const T& value, int distance) {
  auto bits = bit_cast<words<sizeof(T) / 4>>(value);
  FUSEDOPS_UNROLL
  for (auto& word : bits.word) word = __shfl_xor_sync(0xFFFFFFFFU, word, distance);
  return bit_cast<T>(bits);
}

/// The next lane's value; anything in the last lane. The whole wave must call it.
template <int Count>
FUSEDOPS_DEVICE words<Count> shuffle_from_right(words<Count> value) {
  FUSEDOPS_UNROLL
  for (auto& word : value.word) word = __shfl_down_sync(0xFFFFFFFFU, word, 1);
  return value;
}

FUSEDOPS_DEVICE int trailing_zeros(int value) { return __ffs(value) - 1; }

/// From a 64-bit product, ptxas would add a zero to each high word.
FUSEDOPS_DEVICE std::uint32_t multiply_high(std::uint32_t a, std::uint32_t b) { return __umulhi(a, b); }

/// The low word of `high:low` shifted right by `bits` modulo 32.
FUSEDOPS_DEVICE std::uint32_t funnel_shift(std::uint32_t low, std::uint32_t high, int bits) {
  return __funnelshift_r(low, high, static_cast<unsigned>(bits));
}

// Two 16-bit values in a word, the first in its low half. Rounding is to nearest even.

FUSEDOPS_DEVICE float_pair decode_f16_pair(std::uint32_t word) {
  float_pair pair{};
  asm("{.reg .b16 a, b; mov.b32 {a, b}, %2; cvt.f32.f16 %0, a; cvt.f32.f16 %1, b;}"
      : "=f"(pair.low), "=f"(pair.high)
      : "r"(word));
  return pair;
}

FUSEDOPS_DEVICE std::uint32_t encode_f16_pair(float low, float high) {
  std::uint32_t word = 0;
#if FUSEDOPS_CUDA_ARCH >= 800
  asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(word) : "f"(low), "f"(high));
#else
  asm("{.reg .b16 a, b; cvt.rn.f16.f32 a, %1; cvt.rn.f16.f32 b, %2; mov.b32 %0, {a, b};}"
      : "=r"(word)
      : "f"(low), "f"(high));
#endif
  return word;
}

FUSEDOPS_DEVICE std::uint32_t encode_bf16_pair(float low, float high) {
#if FUSEDOPS_CUDA_ARCH >= 800
  std::uint32_t word = 0;
  asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(word) : "f"(low), "f"(high));
  return word;
#else
  return encode_bf16(low) | (std::uint32_t{encode_bf16(high)} << 16);
#endif
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
