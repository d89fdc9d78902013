// What the structs of calls are made of. Each has its input tensors, its output tensors and its doubles, in the order
// of the function in ops/ that describes it, and an `operator()` that hands them to fusedops.
#pragma once

#include <fusedops/arch/context.hpp>
#include <fusedops/core/heads.hpp>
#include <fusedops/core/key_window.hpp>
#include <fusedops/core/status.hpp>
#include <fusedops/core/views.hpp>

#include "plan.hpp"

namespace glue {

namespace fo = fusedops;
using fo::bf16;
using fo::f16;
using fo::index_t;
using std::int32_t;
using std::int64_t;

#ifdef GLUE_ARCH
using context = fo::basic_context<fo::arch::GLUE_ARCH>;
#else
using context = fo::context;
#endif

inline context context_on(void* stream) { return context{static_cast<fo::stream_t>(stream)}; }

/// Null, or a message that lasts until the thread's next call.
inline const char* message_of(const fo::status& result) {
  if (result.ok()) return nullptr;
  thread_local fo::status last;
  last = result;
  return last.message();
}

/// One that is left out is all zeros, and so gives the views that fusedops takes as left out.
template <class T>
struct tensor {
  T* data;
  index_t shape[4];
  index_t strides[3];

  [[nodiscard]] index_t rows() const { return shape[0] * shape[1] * shape[2]; }
  [[nodiscard]] index_t cols() const { return shape[3]; }
  [[nodiscard]] auto vector() const { return fo::vector(data, rows() * cols()); }
  [[nodiscard]] auto matrix() const { return fo::matrix(data, rows(), cols(), strides[2]); }
  [[nodiscard]] auto heads() const {
    return fo::heads(data, {shape[0], shape[1], shape[2], shape[3]}, {strides[0], strides[1], strides[2]});
  }
  /// Of a tensor that has its heads before its tokens, as masks and biases do.
  [[nodiscard]] auto heads_first() const {
    return fo::heads(data, {shape[0], shape[2], shape[1], shape[3]}, {strides[0], strides[2], strides[1]});
  }
};

template <class T>
using input = tensor<const T>;
template <class T>
using output = tensor<T>;

struct window_numbers {
  double left, right, bottom_right;

  [[nodiscard]] fo::key_window get() const {
    return {static_cast<index_t>(left), static_cast<index_t>(right),
            bottom_right != 0 ? fo::diagonal::bottom_right : fo::diagonal::top_left};
  }
};

/// A call is made twice: once without addresses, to learn its workspace, and then to run.
struct pass {
  context ctx;
  std::size_t* workspace_bytes;  ///< null when it runs

  [[nodiscard]] bool runs() const { return workspace_bytes == nullptr; }
  [[nodiscard]] fo::status needs(std::size_t bytes) const {
    *workspace_bytes = bytes;
    return {};
  }
};

}  // namespace glue

// Macros, because fusedops' calls are overloaded templates.
#define GLUE_RUN(pass, op, ...) ((pass).runs() ? fo::op((pass).ctx, __VA_ARGS__) : fo::status{})
#define GLUE_RUN_WITH_WORKSPACE(pass, op, ...) \
  ((pass).runs() ? fo::op((pass).ctx, __VA_ARGS__) : (pass).needs(fo::op##_workspace_bytes((pass).ctx, __VA_ARGS__)))
