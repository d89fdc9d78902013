// The memory limit: a kernel that does nothing but move bytes, launched as the ops are.
#include <fusedops/arch/launch.hpp>

#include "calls.hpp"

namespace {

struct copy_kernel {
  static constexpr int max_threads = 256;
  const uint4* from;
  uint4* to;

  FUSEDOPS_DEVICE void operator()(index_t block) const {
    const index_t i = block * max_threads + fo::device::thread_index();
    to[i] = from[i];
  }
};

}  // namespace

/// `bytes` is a multiple of 4096.
extern "C" const char* stream(const setting* on, index_t bytes, const uint4* from, uint4* to) {
  const index_t blocks = bytes / (index_t{16} * copy_kernel::max_threads);
  return report(fo::launch(on->context(), "stream", {blocks, copy_kernel::max_threads}, copy_kernel{from, to}));
}
