// What every library here has. An entry point takes a `setting` first, and returns an error message or null.
// Python's integers arrive as `index_t`, its floats as `double`, and tensors and `None` as pointers.
#pragma once

#include <fusedops/arch/context.hpp>

namespace fo = fusedops;
using fo::index_t;

struct setting {
  void* workspace;
  std::size_t workspace_bytes;

  [[nodiscard]] fo::context context() const {
    fo::context ctx;
    ctx.set_workspace(workspace, workspace_bytes);
    return ctx;
  }
};

inline const char* report(const fo::status& result) {
  static fo::status last;
  last = result;
  return last.ok() ? nullptr : last.message();
}

/// As PyTorch names it.
extern "C" [[gnu::used]] inline const char* device_name() {
#if defined(FUSEDOPS_HOST)
  return "cpu";
#else
  return "cuda";
#endif
}
