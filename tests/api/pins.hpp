// What the files here share. Each is a user's code for one area, and must compile and pass under every later release:
// add to them, but change nothing. tests/build/api_test.py builds them, and api_names_test.py keeps them complete.
//
// The inline functions are only compiled. Their arguments have the names of the library's parameters, which is how
// api_names_test.py notices that two of one type have changed places. Each `test` is also run.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <initializer_list>
#include <optional>
#include <type_traits>
#include <utility>

#include <fusedops/core/views.hpp>

namespace fo = fusedops;

namespace api {

using matrix_in = fo::matrix_view<const fo::bf16>;
using matrix_out = fo::matrix_view<fo::bf16>;
using vector_in = fo::vector_view<const fo::bf16>;
using vector_out = fo::vector_view<fo::bf16>;
using floats_in = fo::vector_view<const float>;
using floats_out = fo::vector_view<float>;
using float_matrix_in = fo::matrix_view<const float>;
using float_matrix_out = fo::matrix_view<float>;
using ints_in = fo::vector_view<const std::int32_t>;
using ints_out = fo::vector_view<std::int32_t>;

template <class Expected, class Actual>
inline constexpr bool is = std::is_same_v<Expected, std::remove_cv_t<Actual>>;

/// Compiles only for exactly that type, not for one that converts to it.
template <class Expected, class Actual>
FUSEDOPS_HOST_DEVICE void has_type(const Actual& /*value*/) {
  static_assert(is<Expected, Actual>);
}

template <class Enum>
constexpr bool count_from_zero(std::initializer_list<Enum> enumerators) {
  int expected = 0;
  for (const Enum enumerator : enumerators) {
    if (static_cast<int>(enumerator) != expected++) return false;
  }
  return true;
}

inline int failures = 0;

struct location {
  const char* file;
  int line;

  explicit location(const char* in = __builtin_FILE(), int at = __builtin_LINE()) : file(in), line(at) {}
};

inline void expect(bool condition, const char* problem = "this no longer holds", location where = location()) {
  if (condition) return;
  std::printf("%s:%d: %s\n", where.file, where.line, problem);
  ++failures;
}

/// Runs before `main`, so that no list of the tests can miss one.
struct test {
  explicit test(void (*body)()) { body(); }
};

template <class T>
struct equality {
  static bool holds(const T& a, const T& b) { return a == b; }
};
template <class T>
struct equality<fo::vector_view<T>> {
  static bool holds(fo::vector_view<T> a, fo::vector_view<T> b) { return a.data == b.data && a.size == b.size; }
};
template <class T>
struct equality<fo::matrix_view<T>> {
  static bool holds(fo::matrix_view<T> a, fo::matrix_view<T> b) {
    return a.data == b.data && a.rows == b.rows && a.cols == b.cols && a.stride == b.stride;
  }
};
template <>
struct equality<fo::scalar> {
  static bool holds(const fo::scalar& a, const fo::scalar& b) { return a.get() == b.get(); }
};

template <class T>
struct member {
  const void* address;
  location where;

  /// For a member whose default is checked apart, or that has none.
  explicit member(T& actual, location here = location()) : address(static_cast<const void*>(&actual)), where(here) {}
  member(T& actual, const T& by_default, location here = location()) : member(actual, here) {
    expect(equality<T>::holds(actual, by_default), "this default has changed", where);
  }
};

template <class T>
struct only {
  template <class U, class = std::enable_if_t<std::is_same_v<T, U>>>
  operator U() const;
};

template <class Void, class Aggregate, class... T>
inline constexpr bool takes_in_braces = false;
template <class Aggregate, class... T>
inline constexpr bool takes_in_braces<std::void_t<decltype(Aggregate{only<T>{}...})>, Aggregate, T...> = true;

/// The aggregate begins with these members, and may have more. The offsets tell those of one type apart, and the
/// braces find a new one that has slipped into the padding.
template <class Aggregate, class... T>
void begins_with(const Aggregate& whole, const member<T>&... members) {
  static_assert(std::is_aggregate_v<Aggregate>);
  static_assert(takes_in_braces<void, Aggregate, T...>, "the members are no longer of these types, in this order");
  std::size_t end = 0;
  const auto follows = [&](const void* address, std::size_t alignment, std::size_t size, location where) {
    const std::size_t offset = (end + alignment - 1) / alignment * alignment;
    expect(address == reinterpret_cast<const char*>(&whole) + offset, "this member has moved", where);
    end = offset + size;
  };
  (follows(members.address, alignof(T), sizeof(T), members.where), ...);  // NOLINT(bugprone-sizeof-expression)
}

}  // namespace api
