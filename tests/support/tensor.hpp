// A test's tensor: guarded device memory of a run-time dtype, and the float64 values that it was given.
#pragma once

#include <utility>

#include "guarded_rows.hpp"
#include "repeats.hpp"

namespace fusedops_test {

/// In elements.
struct placement {
  static constexpr index_t dense = -1;
  index_t offset = 0;
  index_t stride = dense;
  index_t leading_rows = 0;
};

/// What a call is given. Tests of bad arguments spoil it.
struct raw_view {
  char* data = nullptr;
  index_t rows = 0;
  index_t cols = 0;
  index_t stride = 0;
};

/// It starts poisoned.
class tensor {
 public:
  const std::string name;
  const dtype type;
  const index_t rows;
  const index_t cols;
  raw_view view;

  tensor(std::string label, dtype element, fo::extents shape, const placement& place = {})
      : name(std::move(label)),
        type(element),
        rows(shape.rows),
        cols(shape.cols),
        stride_(place.stride == placement::dense ? cols : place.stride),
        storage_({rows, bytes(cols), bytes(stride_), bytes(place.offset), place.leading_rows}),
        given_(storage_.poisoned_image()) {
    view = {storage_.begin(), place.leading_rows + rows, cols, stride_};
    restore();
  }

  [[nodiscard]] index_t size() const { return rows * cols; }
  [[nodiscard]] index_t bytes(index_t elements) const { return elements * size_of(type); }
  [[nodiscard]] const guarded_rows& storage() const { return storage_; }

  template <class T>
  [[nodiscard]] T* data() const {
    if (view.data != nullptr && dtype_of<std::remove_const_t<T>> != type)
      throw std::logic_error(name + " is viewed as another dtype");
    return reinterpret_cast<T*>(view.data);
  }
  template <class T>
  [[nodiscard]] fo::matrix_view<T> as_matrix() const {
    return fo::matrix(data<T>(), view.rows, view.cols, view.stride);
  }
  template <class T>
  [[nodiscard]] fo::vector_view<T> as_vector() const {
    return fo::vector(data<T>(), view.rows * view.cols);
  }

  /// What `assign` was given, as rounded. Kernels do not change it.
  [[nodiscard]] const numbers& values() const { return values_; }
  double operator[](index_t i) const { return values_[i]; }

  /// A shorter list of values is repeated. With a stride of zero, the first row stands for all.
  void assign(const numbers& pattern) {
    const std::size_t period = stride_ == 0 ? std::min<std::size_t>(cols, pattern.size()) : pattern.size();
    numbers rounded(size());
    for (std::size_t i = 0; i < rounded.size(); ++i) {
      rounded[i] = i < period ? round_to(type, pattern[i]) : rounded[i - period];
    }
    values_ = std::move(rounded);
    for_each_element([&](index_t i, index_t place) { encode(type, values_[i], &given_[place]); });
    restore();
  }

  /// Undoes what kernels wrote. Leading rows are zeros in a tensor that has values, and otherwise poison.
  void restore() const {
    if (storage_.leading_bytes() > 0) {
      fill_bytes(storage_.begin(), values_.empty() ? poison : '\0', storage_.leading_bytes());
    }
    storage_.upload(given_);
  }

  /// What the device holds now.
  [[nodiscard]] numbers read() const { return decoded(storage_.download()); }

  void expect(const expectation& expected) const {
    const guarded_rows::image now = storage_.download();
    check_no_complaint(first_difference(decoded(now), expected));
    check_no_complaint(storage_.guards_intact(now) ? "" : "memory around the rows of " + name + " was written");
  }

  /// For known answers: a shorter list is repeated, and `error` is allowed before the one rounding.
  void expect_near(const numbers& pattern, double error) const {
    expectation expected(size());
    for (std::size_t i = 0; i < expected.size(); ++i) expected[i] = {pattern[i % pattern.size()], error};
    expect(expected);
  }

  void expect_unchanged() const { check_no_complaint(storage_.download() == given_ ? "" : name + " was written"); }

  void expect_guards_intact() const {
    check_no_complaint(storage_.guards_intact(storage_.download()) ? "" : "memory around " + name + " was written");
  }

 private:
  template <class Visit>
  void for_each_element(Visit visit) const {
    const index_t element_bytes = size_of(type);
    for (index_t row = 0; row < rows; ++row) {
      const index_t place = storage_.place_of(row);
      for (index_t col = 0; col < cols; ++col) visit(row * cols + col, place + col * element_bytes);
    }
  }

  [[nodiscard]] numbers decoded(const guarded_rows::image& image) const {
    numbers result(size());
    for_each_element([&](index_t i, index_t place) { result[i] = decode(type, &image[place]); });
    return result;
  }

  [[nodiscard]] std::string first_difference(const numbers& actual, const expectation& expected) const {
    if (actual.size() != expected.size()) return "the reference for " + name + " has another size";
    for (index_t i = 0; i < size(); ++i) {
      if (expected[i].admits(actual[i], type)) continue;
      return text("%s[%ld][%ld] is %.9g, not %.9g +- %.3g", name.c_str(), i / cols, i % cols, actual[i],
                  expected[i].value, expected[i].error);
    }
    return "";
  }

  index_t stride_;
  guarded_rows storage_;
  guarded_rows::image given_;
  numbers values_;
};

/// For tests that spell out a call.
template <class T>
class buffer : public tensor {
 public:
  /// Without values it stays poisoned.
  explicit buffer(fo::extents shape, const numbers& pattern = {}, const placement& place = {})
      : tensor("buffer", dtype_of<T>, shape, place) {
    if (!pattern.empty()) assign(pattern);
  }

  [[nodiscard]] T* pointer() const { return data<T>(); }
  [[nodiscard]] fo::matrix_view<T> matrix() const { return as_matrix<T>(); }
  [[nodiscard]] fo::vector_view<T> vector() const { return as_vector<T>(); }
};

}  // namespace fusedops_test
