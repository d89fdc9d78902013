// Integer helpers for host and device. They stand in for <algorithm>, which is slow to include and host-only.
#pragma once

#include <cstddef>
#include <cstdint>

#include "config.hpp"

FUSEDOPS_BEGIN_NAMESPACE

/// Extents, strides and positions, counted in elements.
using index_t = std::int64_t;

namespace FUSEDOPS_DETAIL {

template <class T>
FUSEDOPS_HOST_DEVICE constexpr T smaller(T a, T b) {
  return b < a ? b : a;
}

template <class T>
FUSEDOPS_HOST_DEVICE constexpr T larger(T a, T b) {
  return a < b ? b : a;
}

template <class T>
FUSEDOPS_HOST_DEVICE constexpr T clamped(T value, T low, T high) {
  return smaller(larger(value, low), high);
}

template <class T, class U>
FUSEDOPS_HOST_DEVICE constexpr T ceil_div(T value, U divisor) {
  return (value + static_cast<T>(divisor) - 1) / static_cast<T>(divisor);
}

template <class T, class U>
FUSEDOPS_HOST_DEVICE constexpr T round_up(T value, U multiple) {
  return ceil_div(value, multiple) * static_cast<T>(multiple);
}

/// The exponent of the smallest power of two that is at least `value`.
constexpr int ceil_log2(index_t value) {
  int exponent = 0;
  while ((index_t{1} << exponent) < value) ++exponent;
  return exponent;
}

constexpr int ceil_pow2(int value) { return 1 << ceil_log2(value); }

/// Divides numbers below 2^31 by one multiplication, where a GPU's own division takes some twenty instructions.
class divisor {
 public:
  constexpr explicit divisor(std::uint32_t value)
      : value_(value),
        shift_(31 + ceil_log2(value)),
        factor_(static_cast<std::uint32_t>(ceil_div(std::uint64_t{1} << shift_, value))) {}

  FUSEDOPS_HOST_DEVICE std::uint32_t quotient(std::uint32_t of) const {
    return static_cast<std::uint32_t>(std::uint64_t{of} * factor_ >> shift_);
  }
  FUSEDOPS_HOST_DEVICE std::uint32_t remainder(std::uint32_t of) const { return of - quotient(of) * value_; }

 private:
  std::uint32_t value_;
  int shift_;
  std::uint32_t factor_;
};

template <class T>
inline constexpr int bytes_of = static_cast<int>(sizeof(T));

template <class To, class From>
FUSEDOPS_HOST_DEVICE To bit_cast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  __builtin_memcpy(static_cast<void*>(&to), &from, sizeof(To));
  return to;
}

FUSEDOPS_HOST_DEVICE std::uintptr_t address_of(const void* pointer) {
  return reinterpret_cast<std::uintptr_t>(pointer);
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
