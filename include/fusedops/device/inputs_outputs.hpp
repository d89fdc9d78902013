// The input and output concepts, and how a plain matrix meets them. docs/extending.md describes both for users.
//
//   both     extents shape() const;  void declare(operands&, const char* name) const;
//   input    using value_type;  pack<value_type, Site::size> load(const Site&) const;
//            optionally  void after_load(const Site&, pack) const  and  pack reload(const Site&) const
//   output   void store(const Site&, floats<Site::size>) const;
#pragma once

#include "../core/operands.hpp"
#include "output_needs.hpp"
#include "pack_access.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

template <class T>
FUSEDOPS_HOST_DEVICE extents shape_of(matrix_view<T> view) {
  return {view.rows, view.cols};
}

/// Part of a row that a group of `lanes` threads is about to read.
struct row_slice {
  index_t row;
  index_t first_col;
  int cols;
  int lane;
  int lanes;
};

template <class T>
FUSEDOPS_DEVICE void prefetch_slice(const matrix_view<T>& view, const row_slice& slice) {
  const T* first = view.data + slice.row * view.stride + slice.first_col;
  constexpr int line = 128 / bytes_of<T>;
  FUSEDOPS_NO_UNROLL
  for (int col = slice.lane * line; col < slice.cols; col += slice.lanes * line) prefetch(first + col);
}

/// The argument of `for_row`. With a type of ours, that call cannot match a member of a user's type by chance.
struct row_number {
  index_t index;
};

/// A view of global memory in which every row is row `row`. Its address then stays in a register, where the compiler
/// would otherwise repeat the 64-bit multiplication for every pack.
template <class T>
FUSEDOPS_DEVICE matrix_view<T> only_row(const matrix_view<T>& view, index_t row) {
  return {kept_global(view.data + row * view.stride), view.rows, view.cols, 0};
}

template <class T>
struct matrix_input {
  using value_type = T;
  matrix_view<const T> view;

  FUSEDOPS_HOST_DEVICE extents shape() const { return shape_of(view); }
  void declare(operands& call, const char* name) const { call.reads(name, view); }

  template <class Site>
  FUSEDOPS_DEVICE pack<T, Site::size> load(const Site& at) const {
    return load_pack(view, at);
  }
  FUSEDOPS_DEVICE matrix_input for_row(row_number row) const { return {only_row(view, row.index)}; }
  FUSEDOPS_DEVICE void prefetch(const row_slice& slice) const { prefetch_slice(view, slice); }
};

template <class T>
struct matrix_output {
  using value_type = T;
  static constexpr output_needs needs{0, 1, 8 * bytes_of<T>};
  matrix_view<T> view;

  FUSEDOPS_HOST_DEVICE extents shape() const { return shape_of(view); }
  void declare(operands& call, const char* name) const { call.writes(name, view); }

  template <class Site>
  FUSEDOPS_DEVICE void store(const Site& at, const floats<Site::size>& values) const {
    store_pack(view, at, to_pack<T>(values));
  }
  FUSEDOPS_DEVICE matrix_output for_row(row_number row) const { return {only_row(view, row.index)}; }
};

template <class Input>
FUSEDOPS_HOST_DEVICE Input as_input(const Input& input) {
  return input;
}
template <class T>
FUSEDOPS_HOST_DEVICE matrix_input<std::remove_const_t<T>> as_input(const matrix_view<T>& view) {
  return {view};
}

template <class Output>
FUSEDOPS_HOST_DEVICE Output as_output(const Output& output) {
  return output;
}
template <class T>
FUSEDOPS_HOST_DEVICE matrix_output<T> as_output(const matrix_view<T>& view) {
  static_assert(!std::is_const_v<T>, "fusedops: an output must be a view of non-const elements");
  return {view};
}

// Not std::declval, which clang will not name in device code.
template <class Input>
using input_t = decltype(as_input(*static_cast<const Input*>(nullptr)));
template <class Output>
using output_t = decltype(as_output(*static_cast<const Output*>(nullptr)));

template <class Input>
using element_t = typename Input::value_type;

/// The element type of an output. One of the user's own takes floats, whatever it makes of them.
template <class Output>
struct written {
  using type = float;
  static constexpr int element_bytes = 0;  ///< in memory, where that is known
};
template <class T>
struct written<matrix_output<T>> {
  using type = T;
  static constexpr int element_bytes = bytes_of<T>;
};
template <class Output>
using written_t = typename written<output_t<Output>>::type;

// The optional members. Of each pair, the `int` overload wins when the member exists.

template <class Input, class Site, class Pack>
FUSEDOPS_DEVICE auto after_load(const Input& input, const Site& at, const Pack& loaded, int /*preferred*/)
    -> decltype(input.after_load(at, loaded)) {
  input.after_load(at, loaded);
}
template <class Input, class Site, class Pack>
FUSEDOPS_DEVICE void after_load(const Input& /*input*/, const Site& /*at*/, const Pack& /*loaded*/, long /*fallback*/) {
}

template <class Input, class Site>
FUSEDOPS_DEVICE auto reload(const Input& input, const Site& at, int /*preferred*/) -> decltype(input.reload(at)) {
  return input.reload(at);
}
template <class Input, class Site>
FUSEDOPS_DEVICE auto reload(const Input& input, const Site& at, long /*fallback*/) {
  return input.load(at);
}

template <class Argument>
FUSEDOPS_DEVICE auto for_row(const Argument& argument, index_t row, int /*preferred*/)
    -> decltype(argument.for_row(row_number{row})) {
  return argument.for_row(row_number{row});
}
template <class Argument>
FUSEDOPS_DEVICE Argument for_row(const Argument& argument, index_t /*row*/, long /*fallback*/) {
  return argument;
}

template <class Input>
FUSEDOPS_DEVICE auto prefetch_input(const Input& input, const row_slice& slice, int /*preferred*/)
    -> decltype(input.prefetch(slice)) {
  input.prefetch(slice);
}
template <class Input>
FUSEDOPS_DEVICE void prefetch_input(const Input& /*input*/, const row_slice& /*slice*/, long /*fallback*/) {}

/// Marks a pack that has been read before.
template <class Site>
struct reread_site : Site {};

template <class Input, class Site>
FUSEDOPS_DEVICE auto start_load(const Input& input, const Site& at) {
  return input.load(at);
}
template <class Input, class Site>
FUSEDOPS_DEVICE auto start_load(const Input& input, const reread_site<Site>& at) {
  return reload(input, static_cast<const Site&>(at), 0);
}

template <class Input, class Site, class Pack>
FUSEDOPS_DEVICE void end_load(const Input& input, const Site& at, const Pack& loaded) {
  after_load(input, at, loaded, 0);
}
template <class Input, class Site, class Pack>
FUSEDOPS_DEVICE void end_load(const Input& /*input*/, const reread_site<Site>& /*at*/, const Pack& /*loaded*/) {}

/// Completes the read of a pack.
template <class Input, class Site>
FUSEDOPS_DEVICE floats<Site::size> finish_load(const Input& input, const Site& at,
                                               const pack<typename Input::value_type, Site::size>& loaded) {
  end_load(input, at, loaded);
  return to_floats(loaded);
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
