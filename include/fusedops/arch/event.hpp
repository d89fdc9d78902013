// Order between two streams. Each call returns what went wrong, or null.
#pragma once

#include "backend.hpp"

FUSEDOPS_BEGIN_NAMESPACE
// Not hidden: public types hold events.
namespace detail {

/// Marks a place in one stream, for another to wait for. The host never waits, and a graph can hold both calls.
class stream_event {
 public:
  stream_event() = default;
  stream_event(const stream_event&) = delete;
  stream_event& operator=(const stream_event&) = delete;

#if defined(FUSEDOPS_HOST)
  // Work has finished when its call returns.
  const char* create() { return nullptr; }
  [[nodiscard]] const char* record(stream_t /*stream*/) const { return nullptr; }
  [[nodiscard]] const char* hold_up(stream_t /*stream*/) const { return nullptr; }
#elif defined(FUSEDOPS_BACKEND_HIP)
  FUSEDOPS_HIDDEN ~stream_event() {
    if (handle_ != nullptr) problem_of(hipEventDestroy(handle_));
  }

  FUSEDOPS_HIDDEN const char* create() { return problem_of(hipEventCreateWithFlags(&handle_, hipEventDisableTiming)); }
  FUSEDOPS_HIDDEN const char* record(stream_t stream) const { return problem_of(hipEventRecord(handle_, stream)); }
  FUSEDOPS_HIDDEN const char* hold_up(stream_t stream) const {
    return problem_of(hipStreamWaitEvent(stream, handle_, 0));
  }

 private:
  hipEvent_t handle_ = nullptr;
#else
  FUSEDOPS_HIDDEN ~stream_event() {
    if (handle_ != nullptr) problem_of(cudaEventDestroy(handle_));
  }

  FUSEDOPS_HIDDEN const char* create() {
    return problem_of(cudaEventCreateWithFlags(&handle_, cudaEventDisableTiming));
  }
  FUSEDOPS_HIDDEN const char* record(stream_t stream) const { return problem_of(cudaEventRecord(handle_, stream)); }
  /// What `stream` gets from now on follows the latest `record` so far, so the event is free to be recorded again.
  FUSEDOPS_HIDDEN const char* hold_up(stream_t stream) const {
    return problem_of(cudaStreamWaitEvent(stream, handle_, 0));
  }

 private:
  cudaEvent_t handle_ = nullptr;
#endif
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
