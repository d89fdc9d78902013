// Host-side services on the host back end. ../cuda/runtime.hpp documents each.
#pragma once

#include "../device_facts.hpp"
#include "emulator.hpp"

// The target that `context` emulates: a name from the `arch` namespace.
#ifndef FUSEDOPS_HOST_TARGET
#define FUSEDOPS_HOST_TARGET sm80
#endif

FUSEDOPS_BEGIN_NAMESPACE

/// Ignored: a call has finished when it returns.
using stream_t = void*;

namespace arch {
using native = host<FUSEDOPS_HOST_TARGET>;
}  // namespace arch

namespace FUSEDOPS_DETAIL {

template <class Arch>
inline constexpr bool backend_runs = is_emulated<Arch>;

// Small, so that ordinary tests cross it.
inline constexpr index_t max_grid_blocks = index_t{1} << 12;

inline int current_device() { return 0; }

template <class Arch>
device_facts query_device(int device) {
  device_facts facts;
  facts.device = device;
  facts.generation = Arch::generation;
  facts.multiprocessors = 3;  // few and odd, so that small inputs already loop and split unevenly
  facts.wave_size = Arch::wave_size;
  facts.block_shared_bytes = Arch::shared_bytes;
  facts.multiprocessor_shared_bytes = Arch::shared_bytes + block_shared_overhead;
  facts.async_copy = Arch::async_copy;
  return facts;
}

template <class Arch, class Kernel>
int compiled_max_threads() {
  return max_threads_of<Kernel>;
}

inline bool is_reachable(const void* /*pointer*/, const device_facts& /*facts*/, stream_t /*stream*/) { return true; }

template <class Kernel>
void run_kernel(const void* kernel, index_t block) {
  (*static_cast<const Kernel*>(kernel))(block);
}

template <class Arch, class Kernel>
const char* launch_grid(const device_facts& facts, stream_t /*stream*/, const launch_shape& shape, index_t first_block,
                        const Kernel& kernel) {
  return emulator::instance().run(facts, shape, first_block, &run_kernel<Kernel>, &kernel);
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
