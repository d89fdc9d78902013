// Non-owning descriptions of tensors in device memory.
#pragma once

#include <type_traits>

#include "narrow_formats.hpp"

FUSEDOPS_BEGIN_NAMESPACE

/// Leaves out an optional argument.
struct none_t {};
inline constexpr none_t none{};

struct extents {
  index_t rows = 0;
  index_t cols = 0;
};

/// `size` contiguous elements. A default-constructed view stands for an argument that is left out.
template <class T>
struct vector_view {
  using value_type = std::remove_const_t<T>;

  T* data = nullptr;
  index_t size = 0;

  vector_view() = default;
  FUSEDOPS_HOST_DEVICE constexpr vector_view(none_t /*unused*/) {}
  FUSEDOPS_HOST_DEVICE constexpr vector_view(T* first, index_t count) : data(first), size(count) {}
  template <class U, class = std::enable_if_t<std::is_same_v<const U, T>>>
  FUSEDOPS_HOST_DEVICE constexpr vector_view(vector_view<U> other) : data(other.data), size(other.size) {}
};

/// Row-major elements; row `r` starts at `data + r * stride`.
template <class T>
struct matrix_view {
  using value_type = std::remove_const_t<T>;

  T* data = nullptr;
  index_t rows = 0;
  index_t cols = 0;
  index_t stride = 0;

  matrix_view() = default;
  FUSEDOPS_HOST_DEVICE constexpr matrix_view(T* first, index_t row_count, index_t col_count, index_t row_stride)
      : data(first), rows(row_count), cols(col_count), stride(row_stride) {}
  template <class U, class = std::enable_if_t<std::is_same_v<const U, T>>>
  FUSEDOPS_HOST_DEVICE constexpr matrix_view(matrix_view<U> other)
      : data(other.data), rows(other.rows), cols(other.cols), stride(other.stride) {}
};

template <class T>
FUSEDOPS_HOST_DEVICE vector_view<detail::storage_t<T>> vector(T* data, index_t size) {
  return {reinterpret_cast<detail::storage_t<T>*>(data), size};
}

template <class T>
FUSEDOPS_HOST_DEVICE matrix_view<detail::storage_t<T>> matrix(T* data, index_t rows, index_t cols, index_t stride) {
  return {reinterpret_cast<detail::storage_t<T>*>(data), rows, cols, stride};
}

template <class T>
FUSEDOPS_HOST_DEVICE matrix_view<detail::storage_t<T>> matrix(T* data, index_t rows, index_t cols) {
  return matrix(data, rows, cols, detail::is_one_of<T, e2m1> ? cols + (cols & 1) : cols);
}

/// A number that is either fixed at the call, or read from device memory when the kernel runs.
struct scalar {
  float value = 0;
  const float* pointer = nullptr;
  bool is_on_device = false;

  scalar() = default;
  FUSEDOPS_HOST_DEVICE constexpr scalar(double fixed) : value(static_cast<float>(fixed)) {}
  FUSEDOPS_HOST_DEVICE float get() const { return is_on_device ? *pointer : value; }
};

constexpr scalar on_device(const float* pointer) {
  scalar result;
  result.pointer = pointer;
  result.is_on_device = true;
  return result;
}

namespace FUSEDOPS_DETAIL {

template <class T>
FUSEDOPS_HOST_DEVICE constexpr bool is_given(vector_view<T> view) {
  return view.data != nullptr || view.size != 0;
}

template <class T>
constexpr bool is_given(matrix_view<T> view) {
  return view.data != nullptr || view.rows != 0 || view.cols != 0;
}

template <class T>
FUSEDOPS_HOST_DEVICE constexpr vector_view<const T> as_const(vector_view<T> view) {
  return view;
}

template <class T>
constexpr matrix_view<const T> as_const(matrix_view<T> view) {
  return view;
}

/// The vector as a matrix in which every row is the same memory.
template <class T>
FUSEDOPS_HOST_DEVICE constexpr matrix_view<T> as_row(vector_view<T> view) {
  return {view.data, 1, view.size, 0};
}

/// The element type of an optional vector. `none` takes `Default`, and so shares the kernels of the usual call.
template <class View, class Default>
struct optional_element {
  using type = typename View::value_type;
};
template <class Default>
struct optional_element<none_t, Default> {
  using type = Default;
};
template <class View, class Default>
using optional_element_t = typename optional_element<View, Default>::type;

}  // namespace detail
FUSEDOPS_END_NAMESPACE
