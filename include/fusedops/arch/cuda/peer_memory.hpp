// Memory between processes on CUDA. The host's functions return what went wrong, or null.
#pragma once

#include "runtime.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// Plain bytes, by which another process of the same machine finds the memory.
using peer_handle = cudaIpcMemHandle_t;

/// With any contents. If only the handle fails, `memory` is set all the same, and must be freed.
inline const char* allocate_for_peers(std::size_t bytes, void*& memory, peer_handle& handle) {
  // The driver shares whole blocks of 2 MiB, and would otherwise put other allocations into ours.
  if (const char* problem = problem_of(cudaMalloc(&memory, round_up(bytes, 2 << 20)))) return problem;
  return problem_of(cudaIpcGetMemHandle(&handle, memory));
}

/// Says that no further process will map the memory.
inline void retire_peer_handle(const peer_handle& /*handle*/) {}

/// Only once no process has it mapped.
inline const char* free_for_peers(void* memory, std::size_t /*bytes*/) { return problem_of(cudaFree(memory)); }

inline const char* map_peer(const peer_handle& handle, std::size_t /*bytes*/, void*& memory) {
  return problem_of(cudaIpcOpenMemHandle(&memory, handle, cudaIpcMemLazyEnablePeerAccess));
}

inline const char* unmap_peer(void* memory, std::size_t /*bytes*/) { return problem_of(cudaIpcCloseMemHandle(memory)); }

inline const char* query_wall_ticks_per_second(int /*device*/, double& rate) {
  rate = 1e9;
  return nullptr;
}

/// It runs at a constant rate, and also while the GPU serves another process.
FUSEDOPS_DEVICE std::uint64_t wall_ticks() {
  std::uint64_t now = 0;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}

FUSEDOPS_DEVICE void pause_between_polls() { sleep_nanoseconds(100); }

// These order memory for every device and process of the machine.

FUSEDOPS_DEVICE void fence_system() { __threadfence_system(); }

FUSEDOPS_DEVICE void store_release_system(std::uint32_t* word, std::uint32_t value) {
  asm volatile("st.release.sys.u32 [%0], %1;" ::"l"(word), "r"(value) : "memory");
}

FUSEDOPS_DEVICE std::uint32_t load_acquire_system(const std::uint32_t* word) {
  std::uint32_t value = 0;
  asm volatile("ld.acquire.sys.u32 %0, [%1];" : "=r"(value) : "l"(word) : "memory");
  return value;
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
