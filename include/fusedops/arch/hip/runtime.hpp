// Host-side services on HIP. ../cuda/runtime.hpp documents each.
#pragma once

#include <hip/hip_runtime.h>

#include "../../core/dtypes.hpp"
#include "../device_facts.hpp"

struct __half;
struct __hip_bfloat16;
struct hip_bfloat16;

FUSEDOPS_BEGIN_NAMESPACE

using stream_t = hipStream_t;

// Not hidden: `context` is an instantiation over this type.
namespace detail {

/// HIP does not tell the host pass its targets, so this promises only what all of them have. The
/// exception is MFMA, for which a product asks the device.
struct hip_targets : arch::gfx1100, target_set {
  static constexpr const char* name = "amdgcn";
  static constexpr int generation = 0;
  static constexpr int wave_size = 0;  ///< not known until run time: see `device::wave_size()`
  static constexpr arch::matrix_shape matrix_instruction = arch::gfx90a::matrix_instruction;
};

}  // namespace detail

namespace arch {
using native = detail::hip_targets;
}  // namespace arch

namespace FUSEDOPS_DETAIL {

template <>
struct storage<__half> {
  using type = f16;
};
template <>
struct storage<_Float16> {
  using type = f16;
};
template <>
struct storage<__hip_bfloat16> {
  using type = bf16;
};
template <>
struct storage<hip_bfloat16> {
  using type = bf16;
};

template <class Arch>
inline constexpr bool backend_runs = Arch::made_by == arch::vendor::amd && !is_emulated<Arch>;

/// A grid is limited to 2^32 threads.
inline constexpr index_t max_grid_blocks = index_t{1} << 21;

template <class Arch, class Kernel>
__global__ void __launch_bounds__(max_threads_of<Kernel>) run_kernel(const Kernel kernel, const index_t first_block) {
  kernel(first_block + blockIdx.x);
}

template <class Arch>
__global__ void code_probe() {}

inline const char* problem_of(hipError_t error) {
  if (error == hipSuccess) return nullptr;
  static_cast<void>(hipGetLastError());
  return hipGetErrorString(error);
}

inline int current_device() {
  int device = -1;
  return problem_of(hipGetDevice(&device)) == nullptr ? device : -1;
}

template <class Arch>
device_facts query_device(int device) {
  device_facts facts;
  facts.device = device;
  hipDeviceProp_t properties{};
  facts.problem = problem_of(hipGetDeviceProperties(&properties, device));
  if (facts.problem != nullptr) return facts;
  facts.generation = 10 * properties.major + properties.minor;
  facts.multiprocessors = properties.multiProcessorCount;
  facts.wave_size = properties.warpSize;
  facts.block_shared_bytes = static_cast<int>(properties.sharedMemPerBlock);
  facts.multiprocessor_shared_bytes = facts.block_shared_bytes;
  facts.reads_pageable_memory = properties.pageableMemoryAccess != 0;

  hipFuncAttributes code{};
  facts.problem = problem_of(hipFuncGetAttributes(&code, reinterpret_cast<const void*>(code_probe<Arch>)));
  if (facts.problem == nullptr && !is_target_set<Arch> && facts.generation != Arch::generation) {
    facts.problem = "the GPU is not the context's architecture";
  }
  return facts;
}

template <class Arch, class Kernel>
int compiled_max_threads() {
  hipFuncAttributes code{};
  const hipError_t error = hipFuncGetAttributes(&code, reinterpret_cast<const void*>(run_kernel<Arch, Kernel>));
  return problem_of(error) == nullptr ? code.maxThreadsPerBlock : 0;
}

/// Only refuses what the runtime positively calls ordinary host memory; its other answers vary between versions.
inline bool is_reachable(const void* pointer, const device_facts& facts, stream_t stream) {
  hipPointerAttribute_t attributes{};
  if (facts.reads_pageable_memory || problem_of(hipPointerGetAttributes(&attributes, pointer)) != nullptr) return true;
  if (attributes.type != hipMemoryTypeUnregistered) return true;
  hipStreamCaptureStatus capture = hipStreamCaptureStatusNone;
  return problem_of(hipStreamIsCapturing(stream, &capture)) != nullptr || capture != hipStreamCaptureStatusNone;
}

template <class Arch, class Kernel>
const char* launch_grid(const device_facts& /*facts*/, stream_t stream, const launch_shape& shape, index_t first_block,
                        const Kernel& kernel) {
  void* arguments[] = {const_cast<Kernel*>(&kernel), &first_block};
  return problem_of(hipLaunchKernel(
      reinterpret_cast<const void*>(run_kernel<Arch, Kernel>), dim3(static_cast<unsigned>(shape.blocks)),
      dim3(static_cast<unsigned>(shape.threads)), arguments, static_cast<std::size_t>(shape.shared_bytes), stream));
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
