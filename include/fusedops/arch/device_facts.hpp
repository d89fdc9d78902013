// What the back ends exchange with the layers above them.
#pragma once

#include <type_traits>

#include "../core/integers.hpp"
#include "traits.hpp"

FUSEDOPS_BEGIN_NAMESPACE

struct launch_shape {
  index_t blocks = 1;  ///< any number; a grid that the device cannot take at once is split
  int threads = 1;
  int shared_bytes = 0;
  int cluster_blocks = 1;
};

// Not hidden: the public context holds the facts.
namespace detail {

/// What plans may use: the least of the device, the code that was compiled for it, and the context's traits.
struct device_facts {
  const char* problem = nullptr;  ///< why nothing can run, if so
  int device = 0;
  int generation = 0;
  int multiprocessors = 1;
  int wave_size = 32;
  int block_shared_bytes = 48 * 1024;
  int multiprocessor_shared_bytes = 48 * 1024;
  int cluster_blocks = 1;
  int cache_bytes = 0;
  int peak_bytes_per_nanosecond = 0;  ///< of the memory, by its data sheet; 0 if unknown
  bool async_copy = false;
  bool overlaps_launches = false;
  bool reads_pageable_memory = false;
};

}  // namespace detail

namespace FUSEDOPS_DETAIL {

inline constexpr int max_block_threads = 1024;

/// Shared memory that a resident block costs beyond what it asks for.
inline constexpr int block_shared_overhead = 1024;

template <class Arch>
inline constexpr bool is_target_set = std::is_base_of_v<target_set, Arch>;

/// A kernel may declare `max_threads`, and the `min_blocks` that must fit a multiprocessor, to bound its registers.
template <class Kernel, class = void>
inline constexpr int max_threads_of = max_block_threads;
template <class Kernel>
inline constexpr int max_threads_of<Kernel, std::void_t<decltype(Kernel::max_threads)>> = Kernel::max_threads;

template <class Kernel, class = void>
inline constexpr int min_blocks_of = 0;  // leaves it to the compiler
template <class Kernel>
inline constexpr int min_blocks_of<Kernel, std::void_t<decltype(Kernel::min_blocks)>> = Kernel::min_blocks;

/// A kernel that hands the address of a member to the hardware declares `stays_in_place`, so that it is never copied.
template <class Kernel, class = void>
inline constexpr bool stays_in_place = false;
template <class Kernel>
inline constexpr bool stays_in_place<Kernel, std::enable_if_t<Kernel::stays_in_place>> = true;

/// The `max_threads` of a kernel in a compiler pass whose target lacks its instructions. `has_code` looks for it.
inline constexpr int threads_without_code = 1;

/// `Count` 32-bit registers: the unit of memory accesses and shuffles.
template <int Count>
struct words {
  std::uint32_t word[Count];
};

struct float_pair {
  float low, high;
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
