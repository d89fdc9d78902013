// Streams and graphs, which only the GPU back ends have.
#pragma once

#include <chrono>
#include <thread>

#include "device_memory.hpp"

namespace fusedops_test {

/// The default stream does not wait for it, so work that an op puts on the wrong stream runs out of order.
class gpu_stream {
 public:
  gpu_stream() { require_success(GPU_API(StreamCreateWithFlags)(&handle_, GPU_API(StreamNonBlocking))); }
  gpu_stream(const gpu_stream&) = delete;
  gpu_stream& operator=(const gpu_stream&) = delete;
  ~gpu_stream() { static_cast<void>(GPU_API(StreamDestroy)(handle_)); }

  [[nodiscard]] fo::stream_t handle() const { return handle_; }

  void enqueue_delay() const {
    const auto sleep = [](void* /*unused*/) { std::this_thread::sleep_for(std::chrono::milliseconds(20)); };
    require_success(GPU_API(LaunchHostFunc)(handle_, sleep, nullptr));
  }

  void enqueue_copy(const device_memory& to, const device_memory& from) const {
    require_success(GPU_API(MemcpyAsync)(to.data(), from.data(), from.bytes(), GPU_API(MemcpyDefault), handle_));
  }

 private:
  fo::stream_t handle_{};
};

/// Captured in the strictest mode, in which any allocation or synchronization is an error.
class gpu_graph {
 public:
  template <class Enqueue>
  gpu_graph(const gpu_stream& stream, Enqueue enqueue) : stream_(stream.handle()) {
    require_success(GPU_API(StreamBeginCapture)(stream_, GPU_API(StreamCaptureModeGlobal)));
    enqueue();
    require_success(GPU_API(StreamEndCapture)(stream_, &graph_));
    require_success(GPU_API(GraphInstantiateWithFlags)(&executable_, graph_, 0));
  }
  gpu_graph(const gpu_graph&) = delete;
  gpu_graph& operator=(const gpu_graph&) = delete;
  ~gpu_graph() {
    static_cast<void>(GPU_API(GraphExecDestroy)(executable_));
    static_cast<void>(GPU_API(GraphDestroy)(graph_));
  }

  void replay() const { require_success(GPU_API(GraphLaunch)(executable_, stream_)); }

  /// A stream-ordered allocation or a copy from the host can be captured, but shows as a node of its own kind.
  [[nodiscard]] bool has_only_kernels_and_fills() const {
    std::size_t count = 0;
    require_success(GPU_API(GraphGetNodes)(graph_, nullptr, &count));
    std::vector<GPU_API(GraphNode_t)> nodes(count);
    require_success(GPU_API(GraphGetNodes)(graph_, nodes.data(), &count));
    for (auto* node : nodes) {
      GPU_API(GraphNodeType) type{};
      require_success(GPU_API(GraphNodeGetType)(node, &type));
      if (type != GPU_API(GraphNodeTypeKernel) && type != GPU_API(GraphNodeTypeMemset)) return false;
    }
    return true;
  }

 private:
  fo::stream_t stream_;
  GPU_API(Graph_t) graph_ {};
  GPU_API(GraphExec_t) executable_ {};
};

inline bool device_reads_pageable_memory() {
#if defined(__HIP__)
  constexpr auto attribute = hipDeviceAttributePageableMemoryAccess;
#else
  constexpr auto attribute = cudaDevAttrPageableMemoryAccess;
#endif
  int reads = 0;
  require_success(GPU_API(DeviceGetAttribute)(&reads, attribute, 0));
  return reads != 0;
}

}  // namespace fusedops_test
