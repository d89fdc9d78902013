// Copies by the runtime, for communicators that move device memory through the host. Each returns what went wrong, or
// null.
#pragma once

#include <cstring>

#include "backend.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

#if !defined(FUSEDOPS_HOST)
inline constexpr const char* waiting_in_capture = "the stream is being captured, and this call must wait for it";
#endif

/// In the stream's order, between any two kinds of memory. The copy is complete on return.
inline const char* copy_and_wait(void* to, const void* from, std::size_t bytes, [[maybe_unused]] stream_t stream) {
  if (bytes == 0) return nullptr;
#if defined(FUSEDOPS_HOST)
  std::memcpy(to, from, bytes);
  return nullptr;
#elif defined(FUSEDOPS_BACKEND_HIP)
  hipStreamCaptureStatus capture = hipStreamCaptureStatusNone;
  if (const char* problem = problem_of(hipStreamIsCapturing(stream, &capture))) return problem;
  if (capture != hipStreamCaptureStatusNone) return waiting_in_capture;
  if (const char* problem = problem_of(hipMemcpyAsync(to, from, bytes, hipMemcpyDefault, stream))) return problem;
  return problem_of(hipStreamSynchronize(stream));
#else
  cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
  if (const char* problem = problem_of(cudaStreamIsCapturing(stream, &capture))) return problem;
  if (capture != cudaStreamCaptureStatusNone) return waiting_in_capture;
  if (const char* problem = problem_of(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream))) return problem;
  return problem_of(cudaStreamSynchronize(stream));
#endif
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
