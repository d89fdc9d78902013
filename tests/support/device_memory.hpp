// Memory that kernels can use, on any back end.
#pragma once

#include <cstring>
#include <fusedops/arch/backend.hpp>
#include <map>
#include <mutex>
#include <new>
#include <stdexcept>

#include "basics.hpp"

#if defined(FUSEDOPS_HOST)
#include <sys/mman.h>
#elif defined(__HIP__)
#define GPU_API(name) hip##name
#else
#define GPU_API(name) cuda##name
#endif

namespace fusedops_test {

/// As a byte of any floating-point type it makes NaN, and of a signed index -1.
inline constexpr char poison = '\xFF';

#if defined(FUSEDOPS_HOST)

inline constexpr bool on_gpu = false;

/// From this size on, address space is reserved without memory behind it: rows that lie far apart touch few pages.
inline constexpr index_t sparse_bytes = index_t{1} << 30;

inline void* allocate_bytes(index_t bytes) {
  if (bytes < sparse_bytes) return std::aligned_alloc(256, (bytes / 256 + 1) * 256);
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return memory == MAP_FAILED ? nullptr : memory;
}

inline void free_bytes(void* memory, index_t bytes) {
  if (bytes < sparse_bytes) return std::free(memory);
  munmap(memory, bytes);
}

inline void copy_bytes(void* to, const void* from, index_t bytes) { std::memcpy(to, from, bytes); }
inline void fill_bytes(void* to, char byte, index_t bytes) { std::memset(to, byte, bytes); }

#else

inline constexpr bool on_gpu = true;

inline void require_success(GPU_API(Error_t) error) {
  if (error != GPU_API(Success)) throw std::runtime_error(GPU_API(GetErrorString)(error));
}

/// Freed blocks, by size. The driver's allocator takes far longer than the cases do. Sanitizers need exact bounds, so
/// their runs keep only one byte, which stops the driver from unmapping its pool of small blocks after every case.
class spare_blocks {
 public:
  static spare_blocks& instance() {
    static spare_blocks own;
    return own;
  }

  static bool keeps(index_t bytes) { return bytes <= index_t{1} << 24 && !is_small_run(); }
  static index_t rounded(index_t bytes) {
    index_t size = 1024;
    while (size < bytes) size *= 2;
    return size;
  }

  void* take(index_t bytes) {
    const std::scoped_lock lock(mutex_);
    const auto found = blocks_.find(rounded(bytes));
    return found == blocks_.end() ? nullptr : blocks_.extract(found).mapped();
  }

  void put(void* memory, index_t bytes) {
    const std::scoped_lock lock(mutex_);
    blocks_.emplace(rounded(bytes), memory);
  }

 private:
  std::mutex mutex_;
  std::multimap<index_t, void*> blocks_;
};

inline void* allocate_bytes(index_t bytes) {
  [[maybe_unused]] static const auto holds_pool = [] {
    void* byte = nullptr;
    return GPU_API(Malloc)(&byte, 1);
  }();
  const bool is_kept = spare_blocks::keeps(bytes);
  void* memory = is_kept ? spare_blocks::instance().take(bytes) : nullptr;
  if (memory != nullptr) return memory;
  const auto error = GPU_API(Malloc)(&memory, is_kept ? spare_blocks::rounded(bytes) : bytes);
  if (error != GPU_API(ErrorMemoryAllocation)) require_success(error);
  static_cast<void>(GPU_API(GetLastError)());
  return memory;
}

inline void free_bytes(void* memory, index_t bytes) {
  if (spare_blocks::keeps(bytes)) return spare_blocks::instance().put(memory, bytes);
  static_cast<void>(GPU_API(Free)(memory));
}

// Both wait for the whole device before and after, because tests also use streams that the default one does not order.

inline void copy_bytes(void* to, const void* from, index_t bytes) {
  require_success(GPU_API(DeviceSynchronize)());
  require_success(GPU_API(Memcpy)(to, from, bytes, GPU_API(MemcpyDefault)));
  require_success(GPU_API(DeviceSynchronize)());
}

inline void fill_bytes(void* to, char byte, index_t bytes) {
  require_success(GPU_API(DeviceSynchronize)());
  require_success(GPU_API(Memset)(to, byte, bytes));
  require_success(GPU_API(DeviceSynchronize)());
}

#endif

/// Aligned to 256 bytes.
class device_memory {
 public:
  explicit device_memory(index_t bytes) : data_(static_cast<char*>(allocate_bytes(bytes))), bytes_(bytes) {
    if (data_ == nullptr) throw std::bad_alloc();
  }
  device_memory(const device_memory&) = delete;
  device_memory& operator=(const device_memory&) = delete;
  ~device_memory() { free_bytes(data_, bytes_); }

  [[nodiscard]] char* data() const { return data_; }
  [[nodiscard]] index_t bytes() const { return bytes_; }

 private:
  char* data_;
  index_t bytes_;
};

/// For cases that need gigabytes, which not every GPU has.
template <class Case>
void if_memory_allows(Case run) {
  try {
    run();
  } catch (const std::bad_alloc&) {
    MESSAGE("skipped: not enough memory");
  }
}

}  // namespace fusedops_test
