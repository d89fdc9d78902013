// Device-side primitives on HIP. ../cuda/intrinsics.hpp documents each.
#pragma once

#include <hip/hip_runtime.h>

#include "../../core/dtypes.hpp"
#include "../device_facts.hpp"
#include "../no_clusters.hpp"

#define FUSEDOPS_UNROLL _Pragma("unroll")
#define FUSEDOPS_NO_UNROLL _Pragma("nounroll")

FUSEDOPS_BEGIN_NAMESPACE
namespace device {

FUSEDOPS_DEVICE int thread_index() { return static_cast<int>(threadIdx.x); }
FUSEDOPS_DEVICE int block_threads() { return static_cast<int>(blockDim.x); }
FUSEDOPS_DEVICE int wave_size() { return static_cast<int>(__builtin_amdgcn_wavefrontsize()); }
FUSEDOPS_DEVICE void sync_block() { __syncthreads(); }

FUSEDOPS_DEVICE void sync_wave() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
  __builtin_amdgcn_wave_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}

template <class T>
FUSEDOPS_DEVICE T shuffle(const T& value, int source) {
  auto bits = detail::bit_cast<detail::words<sizeof(T) / 4>>(value);
  const int lane_address = (source & (wave_size() - 1)) * 4;
  FUSEDOPS_UNROLL
  for (auto& word : bits.word) {
    word = static_cast<std::uint32_t>(__builtin_amdgcn_ds_bpermute(lane_address, static_cast<int>(word)));
  }
  return detail::bit_cast<T>(bits);
}

template <class T>
FUSEDOPS_DEVICE T* shared(int offset, int /*count*/ = 1) {
  extern __shared__ uint4 launch_shared_memory[];
  return reinterpret_cast<T*>(reinterpret_cast<char*>(launch_shared_memory) + offset);
}

}  // namespace device

namespace FUSEDOPS_DETAIL {

template <int Count>
FUSEDOPS_DEVICE words<Count> load_words(const void* from) {
  using machine_words [[gnu::may_alias]] = std::uint32_t __attribute__((ext_vector_type(Count)));
  const machine_words value = *static_cast<const machine_words*>(from);
  return bit_cast<words<Count>>(value);
}

template <int Count>
FUSEDOPS_DEVICE void store_words(void* to, const words<Count>& value) {
  using machine_words [[gnu::may_alias]] = std::uint32_t __attribute__((ext_vector_type(Count)));
  *static_cast<machine_words*>(to) = bit_cast<machine_words>(value);
}

template <int Count>
FUSEDOPS_DEVICE void store_streaming(void* to, const words<Count>& value) {
  store_words(to, value);
}

template <int Count>
FUSEDOPS_DEVICE words<Count> load_global(const void* from) {
  return load_words<Count>(from);
}

template <int Count>
FUSEDOPS_DEVICE void store_global(void* to, const words<Count>& value) {
  store_words(to, value);
}

FUSEDOPS_DEVICE void prefetch(const void* /*address*/) {}
FUSEDOPS_DEVICE void atomic_or(std::uint32_t* word, std::uint32_t bits) { atomicOr(word, bits); }
FUSEDOPS_DEVICE std::uint32_t atomic_increment(std::uint32_t* word) { return atomicAdd(word, 1U); }

// Nothing is paced here, as the device facts give no bandwidth.
FUSEDOPS_DEVICE std::uint32_t clock_nanoseconds() { return 0; }
FUSEDOPS_DEVICE void sleep_nanoseconds(int /*duration*/) {}

FUSEDOPS_DEVICE int shared_place(int offset) { return offset; }

template <class T>
FUSEDOPS_DEVICE T* at_place(int place, int count = 1) {
  return device::shared<T>(place, count);
}

FUSEDOPS_DEVICE bool has_async_copy() { return false; }
template <int Count>
FUSEDOPS_DEVICE void async_copy(void* to, const void* from) {
  store_words(to, load_words<Count>(from));
}
FUSEDOPS_DEVICE void async_commit() {}
template <int Pending>
FUSEDOPS_DEVICE void async_wait() {}

FUSEDOPS_DEVICE float fast_exp2(float x) { return __builtin_amdgcn_exp2f(x); }
FUSEDOPS_DEVICE float fast_log2(float x) { return __builtin_amdgcn_logf(x); }
FUSEDOPS_DEVICE float fast_reciprocal(float x) { return __builtin_amdgcn_rcpf(x); }
FUSEDOPS_DEVICE float fast_sqrt(float x) { return sqrtf(x); }
FUSEDOPS_DEVICE float fast_rsqrt(float x) { return rsqrtf(x); }
FUSEDOPS_DEVICE float multiply_add(float a, float b, float c) { return __builtin_fmaf(a, b, c); }

template <class T>
FUSEDOPS_DEVICE T shuffle_across(const T& value, int distance) {
  return device::shuffle(value, device::thread_index() ^ distance);
}

template <int Count>
FUSEDOPS_DEVICE words<Count> shuffle_from_right(const words<Count>& value) {
  return device::shuffle(value, device::thread_index() + 1);
}

template <class T>
FUSEDOPS_DEVICE T* kept_global(T* pointer) {
  return pointer;
}

template <class Word>
FUSEDOPS_DEVICE Word kept(Word value) {
  return value;
}

FUSEDOPS_DEVICE int trailing_zeros(int value) { return __builtin_ctz(static_cast<unsigned>(value)); }

FUSEDOPS_DEVICE std::uint32_t multiply_high(std::uint32_t a, std::uint32_t b) { return __umulhi(a, b); }

FUSEDOPS_DEVICE std::uint32_t funnel_shift(std::uint32_t low, std::uint32_t high, int bits) {
  return __builtin_amdgcn_alignbit(high, low, static_cast<std::uint32_t>(bits));
}

FUSEDOPS_DEVICE float_pair decode_f16_pair(std::uint32_t word) {
  using half_pair = _Float16 __attribute__((ext_vector_type(2)));
  const auto pair = bit_cast<half_pair>(word);
  return {static_cast<float>(pair.x), static_cast<float>(pair.y)};
}

FUSEDOPS_DEVICE std::uint32_t encode_f16_pair(float low, float high) {
  using half_pair = _Float16 __attribute__((ext_vector_type(2)));
  return bit_cast<std::uint32_t>(half_pair{static_cast<_Float16>(low), static_cast<_Float16>(high)});
}

FUSEDOPS_DEVICE std::uint32_t encode_bf16_pair(float low, float high) {
#if defined(__gfx950__)
  using bf16_pair = __bf16 __attribute__((ext_vector_type(2)));
  return bit_cast<std::uint32_t>(bf16_pair{static_cast<__bf16>(low), static_cast<__bf16>(high)});
#else
  return encode_bf16(low) | (std::uint32_t{encode_bf16(high)} << 16);
#endif
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
