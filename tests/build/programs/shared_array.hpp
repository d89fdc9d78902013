// A few floats that both the CPU and the kernels can reach, on the host and CUDA back ends.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>

#if defined(__CUDACC__)
static inline void require_success(cudaError_t error) {
  if (error == cudaSuccess) return;
  std::fprintf(stderr, "%s\n", cudaGetErrorString(error));
  std::exit(1);
}
#endif

/// Never freed: these programs exit at once.
static inline float* shared_array(std::int64_t count, float value) {
  const std::size_t bytes = static_cast<std::size_t>(count) * sizeof(float);
  void* memory = nullptr;
#if defined(__CUDACC__)
  require_success(cudaMallocHost(&memory, bytes));
#else
  memory = std::malloc(bytes);
#endif
  std::fill_n(static_cast<float*>(memory), count, value);
  return static_cast<float*>(memory);
}

static inline void wait_for_kernels() {
#if defined(__CUDACC__)
  require_success(cudaDeviceSynchronize());
#endif
}
