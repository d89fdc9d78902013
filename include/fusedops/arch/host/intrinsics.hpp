// Device-side primitives on the host back end. ../cuda/intrinsics.hpp documents each.
// What a GPU would punish with a fault or a race ends the launch with an error here.
#pragma once

#include <cmath>
#include <cstring>

#include "../../core/dtypes.hpp"
#include "../no_clusters.hpp"
#include "emulator.hpp"

#define FUSEDOPS_UNROLL
#define FUSEDOPS_NO_UNROLL

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {
inline emulator& gpu() { return *emulator::active(); }
}  // namespace detail

namespace device {

FUSEDOPS_HIDDEN inline int thread_index() { return detail::gpu().thread().index; }
FUSEDOPS_HIDDEN inline int block_threads() { return detail::gpu().block_threads(); }
FUSEDOPS_HIDDEN inline int wave_size() { return detail::gpu().facts().wave_size; }

FUSEDOPS_HIDDEN inline void sync_block(int site = __builtin_LINE()) {
  detail::gpu().wait(detail::emulator::stop::block_sync, site);
}

FUSEDOPS_HIDDEN inline void sync_wave(int site = __builtin_LINE()) {
  detail::gpu().wait(detail::emulator::stop::wave_sync, site);
}

template <class T>
FUSEDOPS_HIDDEN T shuffle(const T& value, int source, int site = __builtin_LINE()) {
  static_assert(sizeof(T) % 4 == 0 && sizeof(T) <= detail::emulator::max_shuffle_bytes);
  T result = value;
  detail::gpu().shuffle(&result, sizeof(T), source, site);
  return result;
}

template <class T>
FUSEDOPS_HIDDEN T* shared(int offset, int count = 1) {
  return static_cast<T*>(detail::gpu().shared(offset, index_t{count} * detail::bytes_of<T>, alignof(T)));
}

}  // namespace device

namespace FUSEDOPS_DETAIL {

template <int Count>
void require_aligned(const void* address) {
  if (address_of(address) % sizeof(words<Count>) != 0) gpu().require(false, "misaligned vector access");
}

template <int Count>
words<Count> load_words(const void* from) {
  require_aligned<Count>(from);
  words<Count> value;
  std::memcpy(&value, from, sizeof(value));
  return value;
}

template <int Count>
void store_words(void* to, const words<Count>& value) {
  require_aligned<Count>(to);
  std::memcpy(to, &value, sizeof(value));
}

template <int Count>
void store_streaming(void* to, const words<Count>& value) {
  store_words(to, value);
}

template <int Count>
words<Count> load_global(const void* from) {
  return load_words<Count>(from);
}

template <int Count>
void store_global(void* to, const words<Count>& value) {
  store_words(to, value);
}

inline void prefetch(const void* /*address*/) {}

// Atomic because several CPU threads may share one fault word.
inline void atomic_or(std::uint32_t* word, std::uint32_t bits) { __atomic_fetch_or(word, bits, __ATOMIC_RELAXED); }

inline std::uint32_t atomic_increment(std::uint32_t* word) { return __atomic_fetch_add(word, 1, __ATOMIC_RELAXED); }

// Nothing is paced here, as the device facts give no bandwidth.
inline std::uint32_t clock_nanoseconds() { return 0; }
inline void sleep_nanoseconds(int /*duration*/) {}

inline int shared_place(int offset) { return offset; }

template <class T>
T* at_place(int place, int count = 1) {
  return device::shared<T>(place, count);
}

inline bool has_async_copy() { return gpu().facts().async_copy; }

/// The destination is poison from now until the wait, as a GPU may write it at any time in between.
template <int Count>
void async_copy(void* to, const void* from) {
  require_aligned<Count>(to);
  require_aligned<Count>(from);
  std::memset(to, 0xFF, sizeof(words<Count>));
  auto& thread = gpu().thread();
  thread.copies.push_back({to, from, sizeof(words<Count>), thread.committed_groups});
}

inline void async_commit() { ++gpu().thread().committed_groups; }

template <int Pending>
void async_wait() {
  auto& thread = gpu().thread();
  auto copy = thread.copies.begin();
  for (; copy != thread.copies.end() && copy->group < thread.committed_groups - Pending; ++copy) {
    std::memcpy(copy->to, copy->from, copy->bytes);
  }
  thread.copies.erase(thread.copies.begin(), copy);
}

inline float fast_exp2(float x) { return std::exp2(x); }
inline float fast_log2(float x) { return std::log2(x); }
inline float fast_reciprocal(float x) { return 1 / x; }
inline float fast_sqrt(float x) { return std::sqrt(x); }
inline float fast_rsqrt(float x) { return 1 / std::sqrt(x); }

// A product of floats is exact in double, so this rounds as the fused instruction does in all but rare ties,
// without the library call that std::fma is on most CPU builds.
inline float multiply_add(float a, float b, float c) {
  return static_cast<float>(static_cast<double>(a) * static_cast<double>(b) + static_cast<double>(c));
}

template <class T>
T shuffle_across(const T& value, int distance, int site = __builtin_LINE()) {
  return device::shuffle(value, device::thread_index() ^ distance, site);
}

template <int Count>
words<Count> shuffle_from_right(const words<Count>& value, int site = __builtin_LINE()) {
  return device::shuffle(value, smaller(device::thread_index() + 1, device::block_threads() - 1), site);
}

template <class T>
T* kept_global(T* pointer) {
  return pointer;
}

template <class Word>
Word kept(Word value) {
  return value;
}

inline int trailing_zeros(int value) { return ceil_log2(value & -value); }

inline std::uint32_t multiply_high(std::uint32_t a, std::uint32_t b) {
  return static_cast<std::uint32_t>(std::uint64_t{a} * b >> 32);
}

inline std::uint32_t funnel_shift(std::uint32_t low, std::uint32_t high, int bits) {
  return static_cast<std::uint32_t>(((std::uint64_t{high} << 32) | low) >> (bits & 31));
}

inline float_pair decode_f16_pair(std::uint32_t word) {
  return {decode_f16(static_cast<std::uint16_t>(word)), decode_f16(static_cast<std::uint16_t>(word >> 16))};
}

inline std::uint32_t encode_f16_pair(float low, float high) {
  return encode_f16(low) | (std::uint32_t{encode_f16(high)} << 16);
}

inline std::uint32_t encode_bf16_pair(float low, float high) {
  return encode_bf16(low) | (std::uint32_t{encode_bf16(high)} << 16);
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
