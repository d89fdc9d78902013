// The benchmark calls fusedops from Python, on the tensors that the peers get. Each entry point is one public call
// behind a C name: it takes a `setting` first, and returns an error message or null.
#pragma once

#include <fusedops/arch/context.hpp>

namespace fo = fusedops;
using fo::bf16;
using fo::index_t;

inline constexpr float norm_eps = 1e-5F;

struct setting {
  fo::stream_t stream;
  void* workspace;
  std::size_t workspace_bytes;

  [[nodiscard]] fo::context context() const {
    fo::context ctx{stream};
    ctx.set_workspace(workspace, workspace_bytes);
    return ctx;
  }
};

inline const char* report(const fo::status& result) {
  static fo::status last;
  last = result;
  return last.ok() ? nullptr : last.message();
}
