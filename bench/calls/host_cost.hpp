// The calls whose host time is measured. They are spread over several files, which build in parallel.
#pragma once

#include <functional>
#include <string_view>
#include <utility>
#include <vector>

#include "calls.hpp"

using named_calls = std::vector<std::pair<std::string_view, std::function<fo::status()>>>;

/// Small tensors, each in a MiB of its own.
struct slabs {
  static constexpr index_t rows = 8;
  static constexpr index_t cols = 4096;
  char* memory;

  template <class T>
  [[nodiscard]] T* at(index_t index) const {
    return reinterpret_cast<T*>(memory + (index << 20));
  }
  [[nodiscard]] fo::matrix_view<bf16> matrix(int index) const { return fo::matrix(at<bf16>(index), rows, cols); }
  [[nodiscard]] fo::vector_view<bf16> columns(int index) const { return fo::vector(at<bf16>(index), cols); }
  [[nodiscard]] fo::vector_view<float> per_row(int index) const { return fo::vector(at<float>(index), rows); }
};

named_calls activation_and_fp8_calls(const setting* on, slabs in);
named_calls softmax_dropout_and_rope_calls(const setting* on, slabs in);
named_calls batch_norm_calls(const setting* on, slabs in);
named_calls focal_and_transducer_calls(const setting* on, slabs in);
named_calls gemm_calls(const setting* on, slabs in);
named_calls attention_calls(const setting* on, slabs in);
