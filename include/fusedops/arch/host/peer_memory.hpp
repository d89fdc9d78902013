// Memory between processes on the host back end, as POSIX shared memory. ../cuda/peer_memory.hpp documents each name.
#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <cstring>

#include "../../core/integers.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

struct peer_handle {
  char name[64];
};

inline std::uint64_t wall_ticks() {
  const std::chrono::nanoseconds now = std::chrono::steady_clock::now().time_since_epoch();
  return static_cast<std::uint64_t>(now.count());
}

inline const char* query_wall_ticks_per_second(int /*device*/, double& rate) {
  rate = 1e9;
  return nullptr;
}

inline const char* map_peer(const peer_handle& handle, std::size_t bytes, void*& memory) {
  const int file = shm_open(handle.name, O_RDWR, 0);
  if (file < 0) return "this machine has no such shared memory";
  void* mapped = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  close(file);
  if (mapped == MAP_FAILED) return "shared memory cannot be mapped";
  memory = mapped;
  return nullptr;
}

inline const char* unmap_peer(void* memory, std::size_t bytes) {
  return munmap(memory, bytes) == 0 ? nullptr : "shared memory cannot be unmapped";
}

/// Without its name, the memory ends with its last mapping, however the processes end.
inline void retire_peer_handle(const peer_handle& handle) { shm_unlink(handle.name); }

inline const char* allocate_for_peers(std::size_t bytes, void*& memory, peer_handle& handle) {
  std::snprintf(handle.name, sizeof(handle.name), "/fusedops-%x-%llx-%p", static_cast<unsigned>(getpid()),
                static_cast<unsigned long long>(wall_ticks()), static_cast<void*>(&handle));
  const int file = shm_open(handle.name, O_RDWR | O_CREAT | O_EXCL, 0600);
  if (file < 0) return "shared memory cannot be created";
  // Only setting the size would leave a full file system to be found by a signal, in the middle of a kernel.
  const bool has_room = posix_fallocate(file, 0, static_cast<off_t>(bytes)) == 0;
  close(file);
  const char* problem = has_room ? map_peer(handle, bytes, memory) : "out of shared memory";
  if (problem == nullptr) {
    std::memset(memory, 0xFF, bytes);  // as nothing may depend on zeroed memory
  } else {
    retire_peer_handle(handle);
  }
  return problem;
}

inline const char* free_for_peers(void* memory, std::size_t bytes) { return unmap_peer(memory, bytes); }

/// The peer may need this core.
inline void pause_between_polls() { usleep(50); }

inline void fence_system() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }

inline void store_release_system(std::uint32_t* word, std::uint32_t value) {
  __atomic_store_n(word, value, __ATOMIC_RELEASE);
}

inline std::uint32_t load_acquire_system(const std::uint32_t* word) { return __atomic_load_n(word, __ATOMIC_ACQUIRE); }

}  // namespace detail
FUSEDOPS_END_NAMESPACE
