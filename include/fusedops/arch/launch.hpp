// Launches a kernel object on any back end.
#pragma once

#include "context.hpp"

FUSEDOPS_BEGIN_NAMESPACE

namespace FUSEDOPS_DETAIL {

inline status check_launch_shape(const char* op, const device_facts& facts, const launch_shape& shape,
                                 int max_threads) {
  const bool fits = shape.blocks >= 0 && shape.threads >= 1 && shape.threads <= max_threads &&
                    shape.shared_bytes >= 0 && shape.shared_bytes <= facts.block_shared_bytes &&
                    shape.cluster_blocks >= 1 && shape.cluster_blocks <= facts.cluster_blocks &&
                    shape.blocks % shape.cluster_blocks == 0;
  if (fits) return {};
  return status::error(status_code::invalid_argument, op,
                       "cannot launch %lld blocks of %d threads and %d shared bytes in clusters of %d; the limits are "
                       "%d threads, %d bytes and whole clusters of up to %d",
                       static_cast<long long>(shape.blocks), shape.threads, shape.shared_bytes, shape.cluster_blocks,
                       max_threads, facts.block_shared_bytes, facts.cluster_blocks);
}

/// Whether the kernel was compiled with its instructions for the current device. The host pass cannot tell sm_90 from
/// sm_90a, and the linker picks among files that were compiled for either, so each kernel answers for itself.
template <class Arch, class Kernel>
bool has_code(const device_facts& facts) {
  static thread_local int device = -1;
  static thread_local int threads = 0;
  if (device != facts.device || threads == 0) threads = compiled_max_threads<Arch, Kernel>();
  device = facts.device;
  return threads >= max_threads_of<Kernel>;
}

/// `launch` for callers that have checked the device already.
template <class Arch, class Kernel>
status enqueue(const basic_context<Arch>& ctx, const char* op, const launch_shape& shape, const Kernel& kernel) {
  static_assert(std::is_trivially_copyable_v<Kernel> && sizeof(Kernel) <= 4000,
                "fusedops: a kernel object must be trivially copyable and at most 4000 bytes");
  status result = check_launch_shape(op, facts_of(ctx), shape, max_threads_of<Kernel>);
  launch_shape grid = shape;
  for (index_t first = 0; result.ok() && first < shape.blocks; first += grid.blocks) {
    grid.blocks = smaller(shape.blocks - first, max_grid_blocks - max_grid_blocks % shape.cluster_blocks);
    if (const char* problem = launch_grid<Arch>(facts_of(ctx), ctx.stream(), grid, first, kernel)) {
      result = status::error(status_code::launch_failed, op, "%s", problem);
    }
  }
  return result;
}

}  // namespace detail

/// Runs `kernel(block)` in every thread of `shape.blocks` blocks, on the context's stream.
///
/// `Kernel` is a trivially copyable object with `FUSEDOPS_DEVICE void operator()(index_t block) const`. It may declare
/// `static constexpr int max_threads` to get more registers. `name` starts the message of any error.
template <class Arch, class Kernel>
FUSEDOPS_HIDDEN status launch(const basic_context<Arch>& ctx, const char* name, const launch_shape& shape,
                              const Kernel& kernel) {
  const status result = detail::check_device(name, detail::facts_of(ctx), Arch::name);
  return result.ok() ? detail::enqueue(ctx, name, shape, kernel) : result;
}

FUSEDOPS_END_NAMESPACE
