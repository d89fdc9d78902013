// Host-side services on CUDA: device facts, pointer checks and the launch. Only the runtime API is used.
#pragma once

#include <cuda_runtime.h>

#include "../../core/narrow_formats.hpp"
#include "../device_facts.hpp"
#include "intrinsics.hpp"

// Declared, not included: pointers to them are all that we need.
struct __half;
struct __nv_bfloat16;
struct __nv_fp8_e4m3;
struct __nv_fp8_e5m2;

FUSEDOPS_BEGIN_NAMESPACE

using stream_t = cudaStream_t;

// Not hidden: `context` is an instantiation over these types.
namespace detail {

template <int Oldest>
using cuda_baseline = std::conditional_t<
    (Oldest >= 900), arch::sm90,
    std::conditional_t<(Oldest >= 890), arch::sm89, std::conditional_t<(Oldest >= 800), arch::sm80, arch::sm75>>>;

/// The list is part of the type, so files that are compiled for different targets never share a kernel.
template <int Oldest, int... Newer>
struct cuda_targets : cuda_baseline<Oldest>, target_set {
  static constexpr int shared_bytes = Oldest >= 800 ? arch::sm89::shared_bytes : arch::sm75::shared_bytes;
  static constexpr bool warpgroup_products = ((Oldest == 900) || ... || (Newer == 900));  ///< on some of them
};

}  // namespace detail

namespace arch {
#if defined(__CUDA_ARCH_LIST__)
using native = detail::cuda_targets<__CUDA_ARCH_LIST__>;
#else  // clang does not tell the host pass its targets
using native = detail::cuda_targets<750>;
#endif
}  // namespace arch

namespace FUSEDOPS_DETAIL {

template <>
struct storage<__half> {
  using type = f16;
};
template <>
struct storage<__nv_bfloat16> {
  using type = bf16;
};
template <>
struct storage<__nv_fp8_e4m3> {
  using type = e4m3;
};
template <>
struct storage<__nv_fp8_e5m2> {
  using type = e5m2;
};

template <class Arch>
inline constexpr bool backend_runs = Arch::made_by == arch::vendor::nvidia && !is_emulated<Arch>;

inline constexpr index_t max_grid_blocks = index_t{1} << 30;

/// The most threads that a multiprocessor of the target in this compiler pass holds.
inline constexpr int resident_threads =
    FUSEDOPS_CUDA_ARCH == 750                                                                      ? 1024
    : FUSEDOPS_CUDA_ARCH == 800 || FUSEDOPS_CUDA_ARCH / 100 == 9 || FUSEDOPS_CUDA_ARCH / 100 == 10 ? 2048
                                                                                                   : 1536;

template <class Kernel>
inline constexpr int resident_blocks_of = smaller(min_blocks_of<Kernel>, resident_threads / max_threads_of<Kernel>);

/// Blocks may start while the previous kernel in the stream drains. They touch no memory until it has finished.
FUSEDOPS_DEVICE void await_previous_kernel() {
#if FUSEDOPS_CUDA_ARCH >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

template <class Arch, class Kernel>
__global__ void __launch_bounds__(max_threads_of<Kernel>, resident_blocks_of<Kernel>)
    run_kernel(const Kernel kernel, const index_t first_block) {
  await_previous_kernel();
  kernel(first_block + blockIdx.x);
}

template <class Arch, class Kernel>
__global__ void __launch_bounds__(max_threads_of<Kernel>, resident_blocks_of<Kernel>)
    run_kernel_in_place(const __grid_constant__ Kernel kernel, const index_t first_block) {
  await_previous_kernel();
  kernel(first_block + blockIdx.x);
}

template <class Arch, class Kernel>
const void* entry_point() {
  if constexpr (stays_in_place<Kernel>) {
    return reinterpret_cast<const void*>(run_kernel_in_place<Arch, Kernel>);
  } else {
    return reinterpret_cast<const void*>(run_kernel<Arch, Kernel>);
  }
}

/// Never launched. Its attributes say which of the compiled targets the driver picks for a device.
template <class Arch>
__global__ void code_probe() {}

/// The error's text, or null. Clears the runtime's record of it, because the caller gets it as a status.
inline const char* problem_of(cudaError_t error) {
  if (error == cudaSuccess) return nullptr;
  cudaGetLastError();
  return cudaGetErrorString(error);
}

inline int current_device() {
  int device = -1;
  return problem_of(cudaGetDevice(&device)) == nullptr ? device : -1;
}

template <class Arch>
device_facts query_device(int device) {
  device_facts facts;
  facts.device = device;
  const auto attribute = [&](cudaDeviceAttr name) {
    int value = 0;
    if (facts.problem == nullptr) facts.problem = problem_of(cudaDeviceGetAttribute(&value, name, device));
    return value;
  };
  facts.generation = 10 * attribute(cudaDevAttrComputeCapabilityMajor) + attribute(cudaDevAttrComputeCapabilityMinor);
  if (facts.problem != nullptr) return facts;
  facts.multiprocessors = attribute(cudaDevAttrMultiProcessorCount);
  facts.block_shared_bytes = attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin);
  facts.multiprocessor_shared_bytes = attribute(cudaDevAttrMaxSharedMemoryPerMultiprocessor);
  facts.cache_bytes = attribute(cudaDevAttrL2CacheSize);
  // Only where the formula, two transfers a clock, has been checked against a measurement.
  if (facts.generation == arch::sm90::generation) {
    const index_t kilohertz = attribute(cudaDevAttrMemoryClockRate);
    facts.peak_bytes_per_nanosecond =
        static_cast<int>(2 * kilohertz * attribute(cudaDevAttrGlobalMemoryBusWidth) / 8000000);
  }
  facts.reads_pageable_memory = attribute(cudaDevAttrPageableMemoryAccess) != 0;

  cudaFuncAttributes code{};
  if (facts.problem == nullptr) facts.problem = problem_of(cudaFuncGetAttributes(&code, code_probe<Arch>));
  facts.async_copy = code.ptxVersion >= 80;
  facts.overlaps_launches = code.ptxVersion >= 90;
  if (code.ptxVersion >= 90 && attribute(cudaDevAttrClusterLaunch) != 0) {
    facts.cluster_blocks = arch::sm90::cluster_blocks;
  }
  if (facts.problem == nullptr && facts.generation < Arch::generation) {
    facts.problem = "the GPU is older than the context's architecture";
  }
  return facts;
}

/// The launch bound of the code that the driver picks for the current device, or 0.
template <class Arch, class Kernel>
int compiled_max_threads() {
  cudaFuncAttributes code{};
  return problem_of(cudaFuncGetAttributes(&code, entry_point<Arch, Kernel>())) == nullptr ? code.maxThreadsPerBlock : 0;
}

/// Whether kernels on the current device can use `pointer`.
inline bool is_reachable(const void* pointer, const device_facts& facts, stream_t stream) {
  cudaPointerAttributes attributes{};
  if (problem_of(cudaPointerGetAttributes(&attributes, pointer)) != nullptr) return true;
  if (attributes.type == cudaMemoryTypeUnregistered ? facts.reads_pageable_memory
                                                    : attributes.devicePointer != nullptr) {
    return true;
  }
  // Memory that a graph allocates is not mapped until the graph runs.
  cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
  return problem_of(cudaStreamIsCapturing(stream, &capture)) != nullptr || capture != cudaStreamCaptureStatusNone;
}

inline const char* launch_function(const void* function, void** arguments, const device_facts& facts, stream_t stream,
                                   const launch_shape& shape) {
  if (shape.shared_bytes > 48 * 1024) {
    // Always the device's limit, so that threads that launch different sizes cannot undercut each other.
    int limit = 0;
    cudaDeviceGetAttribute(&limit, cudaDevAttrMaxSharedMemoryPerBlockOptin, facts.device);
    const auto allow = [&](int bytes) {
      return problem_of(cudaFuncSetAttribute(function, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes));
    };
    if (allow(limit) != nullptr) {  // a user's kernel may have static shared memory too, which counts against the limit
      cudaFuncAttributes code{};
      cudaFuncGetAttributes(&code, function);
      if (const char* problem = allow(limit - static_cast<int>(code.sharedSizeBytes))) return problem;
    }
  }
  cudaLaunchAttribute attributes[2]{};
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(static_cast<unsigned>(shape.blocks));
  config.blockDim = dim3(static_cast<unsigned>(shape.threads));
  config.dynamicSmemBytes = static_cast<std::size_t>(shape.shared_bytes);
  config.stream = stream;
  config.attrs = attributes;
  if (facts.overlaps_launches) {
    cudaLaunchAttribute& overlap = attributes[config.numAttrs++];
    overlap.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    overlap.val.programmaticStreamSerializationAllowed = 1;
  }
  if (shape.cluster_blocks > 1) {
    cudaLaunchAttribute& cluster = attributes[config.numAttrs++];
    cluster.id = cudaLaunchAttributeClusterDimension;
    cluster.val.clusterDim = {static_cast<unsigned>(shape.cluster_blocks), 1, 1};
  }
  return problem_of(cudaLaunchKernelExC(&config, function, arguments));
}

/// Enqueues one grid of at most `max_grid_blocks`. Returns what went wrong, or null.
template <class Arch, class Kernel>
const char* launch_grid(const device_facts& facts, stream_t stream, const launch_shape& shape, index_t first_block,
                        const Kernel& kernel) {
  void* arguments[] = {const_cast<Kernel*>(&kernel), &first_block};
  return launch_function(entry_point<Arch, Kernel>(), arguments, facts, stream, shape);
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
