// An input and an output as a user would write them: from the public names only, and element by element.
#pragma once

#include <fusedops/device/inputs_outputs.hpp>

#include "tensor.hpp"

namespace fusedops_test {

template <class T>
struct user_input {
  using value_type = T;
  fo::matrix_view<const T> view;

  [[nodiscard]] FUSEDOPS_HOST_DEVICE fo::extents shape() const { return {view.rows, view.cols}; }
  void declare(fo::operands& call, const char* name) const { call.reads(name, view); }

  template <class Site>
  [[nodiscard]] FUSEDOPS_DEVICE fo::pack<T, Site::size> load(const Site& at) const {
    fo::floats<Site::size> values{};
    for (int i = 0; i < at.count; ++i) values[i] = static_cast<float>(view.data[at.row * view.stride + at.col + i]);
    return fo::to_pack<T>(values);
  }
};

template <class T>
struct user_output {
  fo::matrix_view<T> view;

  [[nodiscard]] FUSEDOPS_HOST_DEVICE fo::extents shape() const { return {view.rows, view.cols}; }
  void declare(fo::operands& call, const char* name) const { call.writes(name, view); }

  template <class Site>
  FUSEDOPS_DEVICE void store(const Site& at, const fo::floats<Site::size>& values) const {
    for (int i = 0; i < at.count; ++i) view.data[at.row * view.stride + at.col + i] = T(values[i]);
  }
};

// How a form passes its matrices, and under which width policy.

template <class Width = fo::any_width>
struct as_views {
  using width = Width;
  template <class T>
  static fo::matrix_view<const T> in(const tensor& source) {
    return source.as_matrix<T>();
  }
  template <class T>
  static fo::matrix_view<T> out(const tensor& target) {
    return target.as_matrix<T>();
  }
};

template <index_t Cols>
using at_fixed_width = as_views<fo::fixed_width<Cols>>;

struct as_user_types {
  using width = fo::any_width;
  template <class T>
  static user_input<T> in(const tensor& source) {
    return {source.as_matrix<T>()};
  }
  template <class T>
  static user_output<T> out(const tensor& target) {
    return {target.as_matrix<T>()};
  }
};

}  // namespace fusedops_test
