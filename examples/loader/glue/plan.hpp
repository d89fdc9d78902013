// What a compiled call exports. It is plain C++, so that code without kernels can pass a call on.
#pragma once

#include <cstddef>
#include <cstdint>

#define GLUE_EXPORT extern "C" __attribute__((visibility("default")))

namespace glue {

/// A plan is this, and then the bytes of the call's struct, in which a tensor that is given has 1 for its address.
struct plan_header {
  std::int64_t tensors;
  std::int64_t struct_bytes;
  std::int64_t workspace_bytes;
};

/// The type of `fusedops_run`. `addresses` has one for each tensor that is given, and then the workspace's. It returns
/// null, or a message that lasts until the thread's next call.
using run_function = const char* (*)(const void* plan, void* const* addresses, void* stream);

}  // namespace glue
