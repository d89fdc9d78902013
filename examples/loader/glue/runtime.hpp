// The two things that the glue needs of a vendor's runtime.
#pragma once

#include "call.hpp"

namespace glue {

inline fo::status runtime_status(bool worked, const char* what) {
  return worked ? fo::status{} : fo::status::error(fo::status_code::launch_failed, what, "the runtime refused");
}

#if defined(FUSEDOPS_HOST)
inline fo::status set_device(int /*device*/) { return {}; }
inline fo::status clear(const context& /*ctx*/, float* value) {
  *value = 0;
  return {};
}
#elif defined(__HIP__)
inline fo::status set_device(int device) { return runtime_status(hipSetDevice(device) == hipSuccess, "hipSetDevice"); }
inline fo::status clear(const context& ctx, float* value) {
  return runtime_status(hipMemsetAsync(value, 0, sizeof(float), ctx.stream()) == hipSuccess, "hipMemsetAsync");
}
#else
inline fo::status set_device(int device) {
  return runtime_status(cudaSetDevice(device) == cudaSuccess, "cudaSetDevice");
}
inline fo::status clear(const context& ctx, float* value) {
  return runtime_status(cudaMemsetAsync(value, 0, sizeof(float), ctx.stream()) == cudaSuccess, "cudaMemsetAsync");
}
#endif

}  // namespace glue
