// For the short examples: memory that both the CPU and the GPU can reach, and an exit on any error.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <memory>
#include <vector>

#include <fusedops/arch/context.hpp>

namespace fo = fusedops;

inline void require(bool condition, const char* complaint) {
  if (condition) return;
  std::puts(complaint);
  std::exit(1);
}

inline void require(const fo::status& result) { require(result.ok(), result.message()); }

#ifdef FUSEDOPS_HOST
inline bool allocate(void** memory, std::size_t bytes) {
  *memory = std::malloc(bytes);
  return *memory != nullptr;
}
inline void release(void* memory) { std::free(memory); }
inline void wait_for_device() {}
#elif defined(__HIP__)
inline bool allocate(void** memory, std::size_t bytes) { return hipMallocManaged(memory, bytes) == hipSuccess; }
inline void release(void* memory) { static_cast<void>(hipFree(memory)); }
inline void wait_for_device() {
  const hipError_t error = hipDeviceSynchronize();
  require(error == hipSuccess, hipGetErrorString(error));
}
#else
inline bool allocate(void** memory, std::size_t bytes) { return cudaMallocManaged(memory, bytes) == cudaSuccess; }
inline void release(void* memory) { cudaFree(memory); }
inline void wait_for_device() {
  const cudaError_t error = cudaDeviceSynchronize();
  require(error == cudaSuccess, cudaGetErrorString(error));
}
#endif

template <class T>
std::shared_ptr<T[]> managed(fo::index_t count) {
  void* memory = nullptr;
  require(allocate(&memory, sizeof(T) * static_cast<std::size_t>(count)),
          "cannot allocate memory; without a GPU, build with -DFUSEDOPS_HOST");
  return {static_cast<T*>(memory), release};
}

/// Makes tensors that last as long as it does.
class arena {
 public:
  template <class T>
  fo::vector_view<T> vector(fo::index_t size) {
    const auto memory = managed<T>(size);
    owners_.emplace_back(memory, memory.get());
    return fo::vector(memory.get(), size);
  }

  template <class T>
  fo::matrix_view<T> matrix(fo::index_t rows, fo::index_t cols) {
    return fo::matrix(vector<T>(rows * cols).data, rows, cols);
  }

  /// Ample here. `<op>_workspace_bytes` gives exact sizes, and so does the message of a call that has too little.
  fo::context context_with_workspace() {
    const auto workspace = vector<char>(1 << 20);
    fo::context ctx;
    ctx.set_workspace(workspace.data, static_cast<std::size_t>(workspace.size));
    return ctx;
  }

 private:
  std::vector<std::shared_ptr<void>> owners_;
};
