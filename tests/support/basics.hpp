// The names that every test uses.
#pragma once

#include <doctest/doctest.h>

#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <fusedops/core/views.hpp>
#include <ostream>
#include <string>
#include <vector>

namespace fusedops_test {

namespace fo = fusedops;
using fo::bf16;
using fo::f16;
using fo::index_t;
using numbers = std::vector<double>;

/// Set for runs under a sanitizer, which are many times slower. They take fewer cases, but reach every kernel.
inline bool is_small_run() { return std::getenv("FUSEDOPS_TEST_SMALL") != nullptr; }

FUSEDOPS_PRINTF(1) inline std::string text(const char* format, ...) {
  char buffer[512];
  std::va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(buffer, sizeof(buffer), format, arguments);
  va_end(arguments);
  return buffer;
}

/// Comparisons of many elements describe their first difference, so that a broken kernel fails once per tensor.
inline void check_no_complaint(const std::string& complaint) { CHECK_MESSAGE(complaint.empty(), complaint); }

}  // namespace fusedops_test
