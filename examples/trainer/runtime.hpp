// What fusedops leaves to its caller: memory, a stream and graphs. CUDA and HIP differ only in a prefix.
#pragma once

#include <array>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <memory>
#include <string>

#include <fusedops/arch/context.hpp>

#include "errors.hpp"

namespace fo = fusedops;

namespace trainer::runtime {

/// Releases a runtime's handle at the end of its scope.
using owner = std::shared_ptr<void>;
using work = std::function<void()>;
/// Tells the GPUs of a machine apart.
using bus_address = std::array<char, 32>;

/// It decides whether there are FP8 matrix instructions, and which form of FP8 they take.
#ifdef FUSEDOPS_HOST
// The large instructions of this one are the fastest to emulate.
using target = fo::arch::host<fo::arch::gfx950>;
#elif defined(TRAINER_HIP_TARGET)  // HIP does not tell host code what it is compiled for
using target = fo::arch::TRAINER_HIP_TARGET;
#else
using target = fo::arch::native;
#endif

#ifdef FUSEDOPS_HOST

inline constexpr bool is_gpu = false;

inline std::string device_name() { return "the CPU (the host back end, no GPU)"; }

inline bus_address take_gpu(int /*turn*/) { return {}; }

inline owner create_stream() { return {}; }

inline owner allocate_zeros(fo::stream_t /*stream*/, std::size_t bytes) {
  void* memory = std::calloc(bytes, 1);
  if (memory == nullptr) fail("out of memory; try a smaller model or batch");
  return {memory, [](void* allocated) { std::free(allocated); }};
}

inline void copy(fo::stream_t /*stream*/, void* to, const void* from, std::size_t bytes) {
  std::memcpy(to, from, bytes);
}

inline work capture(fo::stream_t /*stream*/, const work& enqueue) { return enqueue; }

#else

#ifdef __HIP__
#define GPU(name) hip##name
using device_properties = hipDeviceProp_t;
#else
#define GPU(name) cuda##name
using device_properties = cudaDeviceProp;
#endif

inline constexpr bool is_gpu = true;

inline void check(GPU(Error_t) error, const char* action) {
  if (error != GPU(Success)) fail("cannot ", action, ": ", GPU(GetErrorString)(error));
}

inline std::string device_name() {
  device_properties properties{};
  check(GPU(GetDeviceProperties)(&properties, 0), "find a GPU");
  return properties.name;
}

/// Turn 0 takes the GPU that a process starts with.
inline bus_address take_gpu(int turn) {
  int gpus = 0;
  check(GPU(GetDeviceCount)(&gpus), "find a GPU");
  check(GPU(SetDevice)(turn % gpus), "use the GPU");
  bus_address address{};
  check(GPU(DeviceGetPCIBusId)(address.data(), static_cast<int>(address.size()), turn % gpus), "find a GPU");
  return address;
}

/// The default stream cannot be captured.
inline owner create_stream() {
  fo::stream_t stream = nullptr;
  check(GPU(StreamCreateWithFlags)(&stream, GPU(StreamNonBlocking)), "use the GPU");
  return {stream, GPU(StreamDestroy)};
}

inline owner allocate_zeros(fo::stream_t stream, std::size_t bytes) {
  void* memory = nullptr;
  check(GPU(Malloc)(&memory, bytes), "allocate GPU memory");
  owner result(memory, GPU(Free));
  check(GPU(MemsetAsync)(memory, 0, bytes, stream), "clear GPU memory");
  return result;
}

/// In either direction. It follows all work in the stream, and has finished when it returns.
inline void copy(fo::stream_t stream, void* to, const void* from, std::size_t bytes) {
  check(GPU(MemcpyAsync)(to, from, bytes, GPU(MemcpyDefault), stream), "copy GPU memory");
  check(GPU(StreamSynchronize)(stream), "finish the GPU's work");
}

/// Records what `enqueue` puts into the stream, without running it. The result replays that as one graph.
inline work capture(fo::stream_t stream, const work& enqueue) {
  check(GPU(StreamBeginCapture)(stream, GPU(StreamCaptureModeThreadLocal)), "start to capture a graph");
  enqueue();
  GPU(Graph_t) graph = nullptr;
  check(GPU(StreamEndCapture)(stream, &graph), "capture a graph");
  const owner graph_owner(graph, GPU(GraphDestroy));

  GPU(GraphExec_t) executable = nullptr;
  check(GPU(GraphInstantiateWithFlags)(&executable, graph, 0), "instantiate a graph");
  return [stream, executable, executable_owner = owner(executable, GPU(GraphExecDestroy))] {
    check(GPU(GraphLaunch)(executable, stream), "launch a graph");
  };
}

#undef GPU
#endif

}  // namespace trainer::runtime
