// The device that trains: a fusedops context, and memory that lasts for the whole run.
#pragma once

#include <cstdint>
#include <vector>

#include <fusedops/arch/launch.hpp>

#include "runtime.hpp"

namespace trainer {

using fo::bf16;
using fo::index_t;
using context = fo::basic_context<runtime::target>;

inline void check(const fo::status& result) {
  if (!result.ok()) fail(result.message());
}

/// The elements of a matrix without gaps between its rows, which is every plain matrix here.
template <class T>
fo::vector_view<T> flat(fo::matrix_view<T> matrix) {
  return fo::vector(matrix.data, matrix.rows * matrix.cols);
}

template <class T>
fo::matrix_view<T> first_rows(fo::matrix_view<T> matrix, index_t rows) {
  return fo::matrix(matrix.data, rows, matrix.cols);
}

template <class T>
fo::vector_view<T> slice(fo::vector_view<T> vector, index_t first, index_t count) {
  return fo::vector(vector.data + first, count);
}

template <class Body>
struct for_each_kernel {
  static constexpr int max_threads = 64;
  index_t count;
  Body body;

  FUSEDOPS_DEVICE void operator()(index_t block) const {
    const index_t index = (block * max_threads) + fo::device::thread_index();
    if (index < count) body(index);
  }
};

class device {
 public:
  device() : ctx_(static_cast<fo::stream_t>(stream_.get())), fault_word_(zeros<std::uint32_t>(1)) {
    ctx_.set_fault_word(fault_word_.data);
  }

  [[nodiscard]] const context& ctx() const { return ctx_; }

  template <class T>
  fo::vector_view<T> zeros(index_t size) {
    allocations_.push_back(runtime::allocate_zeros(ctx_.stream(), bytes_of<T>(size)));
    return fo::vector(static_cast<T*>(allocations_.back().get()), size);
  }

  template <class T>
  fo::matrix_view<T> zeros(index_t rows, index_t cols) {
    return fo::matrix(zeros<T>(rows * cols).data, rows, cols);
  }

  /// All ops share one workspace, as they run one after another. Reserve it before the first step.
  void reserve_workspace(std::size_t bytes) {
    if (bytes <= ctx_.workspace_bytes()) return;
    workspace_ = runtime::allocate_zeros(ctx_.stream(), bytes);
    ctx_.set_workspace(workspace_.get(), bytes);
  }

  template <class T>
  void upload(const T* from, fo::vector_view<T> to) const {
    runtime::copy(ctx_.stream(), to.data, from, bytes_of<T>(to.size));
  }

  template <class T>
  void upload(const std::vector<T>& from, fo::vector_view<T> to) const {
    upload(from.data(), to);
  }

  /// Waits for the device.
  template <class T>
  void download(fo::vector_view<T> from, T* to) const {
    runtime::copy(ctx_.stream(), to, from.data, bytes_of<T>(from.size));
  }

  template <class T>
  [[nodiscard]] std::vector<T> download(fo::vector_view<T> from) const {
    std::vector<T> to(static_cast<std::size_t>(from.size));
    download(from, to.data());
    return to;
  }

  /// One tensor after another.
  [[nodiscard]] std::vector<float> download(const std::vector<fo::vector_view<float>>& tensors) const {
    index_t elements = 0;
    for (const fo::vector_view<float>& from : tensors) elements += from.size;
    std::vector<float> to(static_cast<std::size_t>(elements));
    float* next = to.data();
    for (const fo::vector_view<float>& from : tensors) {
      download(from, next);
      next += from.size;
    }
    return to;
  }

  /// Runs `body(index)` for every index below `count`, a device thread each.
  template <class Body>
  void for_each(const char* name, index_t count, const Body& body) const {
    constexpr int threads = for_each_kernel<Body>::max_threads;
    check(fo::launch(ctx_, name, {(count + threads - 1) / threads, threads}, for_each_kernel<Body>{count, body}));
  }

  /// A kernel cannot return a status, so it reports bad data in the fault word.
  void check_faults() const {
    const std::uint32_t faults = download(fault_word_).front();
    if ((faults & fo::fault::label_out_of_range) != 0) fail("the loss met a label outside the vocabulary");
    if ((faults & fo::fault::index_out_of_range) != 0) fail("a kernel met a token or an expert that does not exist");
    if (faults != 0) fail("a kernel set the fault word to ", faults);
  }

 private:
  template <class T>
  static std::size_t bytes_of(index_t count) {
    return static_cast<std::size_t>(count) * sizeof(T);
  }

  runtime::owner stream_ = runtime::create_stream();
  std::vector<runtime::owner> allocations_;
  runtime::owner workspace_;
  context ctx_;
  fo::vector_view<std::uint32_t> fault_word_;
};

}  // namespace trainer
