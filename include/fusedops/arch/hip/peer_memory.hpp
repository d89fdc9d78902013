// Memory between processes on HIP. ../cuda/peer_memory.hpp documents each name.
#pragma once

#include "intrinsics.hpp"
#include "runtime.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

using peer_handle = hipIpcMemHandle_t;

/// Fine-grained, because other memory is coherent between devices only from one kernel to the next.
inline const char* allocate_for_peers(std::size_t bytes, void*& memory, peer_handle& handle) {
  const hipError_t error = hipExtMallocWithFlags(&memory, round_up(bytes, 2 << 20), hipDeviceMallocFinegrained);
  return problem_of(error != hipSuccess ? error : hipIpcGetMemHandle(&handle, memory));
}

inline void retire_peer_handle(const peer_handle& /*handle*/) {}

inline const char* free_for_peers(void* memory, std::size_t /*bytes*/) { return problem_of(hipFree(memory)); }

inline const char* map_peer(const peer_handle& handle, std::size_t /*bytes*/, void*& memory) {
  return problem_of(hipIpcOpenMemHandle(&memory, handle, hipIpcMemLazyEnablePeerAccess));
}

inline const char* unmap_peer(void* memory, std::size_t /*bytes*/) { return problem_of(hipIpcCloseMemHandle(memory)); }

inline const char* query_wall_ticks_per_second(int device, double& rate) {
  int kilohertz = 0;
  const char* problem = problem_of(hipDeviceGetAttribute(&kilohertz, hipDeviceAttributeWallClockRate, device));
  rate = 1e3 * kilohertz;
  return problem == nullptr && kilohertz <= 0 ? "the device has no wall clock" : problem;
}

FUSEDOPS_DEVICE std::uint64_t wall_ticks() { return static_cast<std::uint64_t>(wall_clock64()); }
FUSEDOPS_DEVICE void pause_between_polls() { __builtin_amdgcn_s_sleep(2); }
FUSEDOPS_DEVICE void fence_system() { __threadfence_system(); }

FUSEDOPS_DEVICE void store_release_system(std::uint32_t* word, std::uint32_t value) {
  __hip_atomic_store(word, value, __ATOMIC_RELEASE, __HIP_MEMORY_SCOPE_SYSTEM);
}

FUSEDOPS_DEVICE std::uint32_t load_acquire_system(const std::uint32_t* word) {
  return __hip_atomic_load(word, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_SYSTEM);
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
