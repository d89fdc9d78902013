// The signed 16-point Hadamard transform along a row, which spreads an outlier over its block before NVFP4 rounds it.
// A run of 16 spans two or four lanes, so the whole wave must call these.
#pragma once

#include "../device/pack.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// Times d / 4.
template <int Size>
FUSEDOPS_DEVICE floats<Size> with_hadamard_signs(floats<Size> values, index_t col) {
  constexpr std::uint32_t negative_columns = 0b1101'0111'1110'1000;
  const std::uint32_t signs = negative_columns >> (col & 15);
  FUSEDOPS_UNROLL
  for (int i = 0; i < Size; ++i) values[i] = exact_multiply(values[i], (signs >> i & 1) != 0 ? -0.25F : 0.25F);
  return values;
}

template <int Size>
FUSEDOPS_DEVICE floats<Size> hadamard_butterflies(floats<Size> values, index_t col) {
  FUSEDOPS_UNROLL
  for (int distance = 1; distance < 16; distance *= 2) {
    const floats<Size> own = values;
    const floats<Size> other = distance < Size ? own : shuffle_across(own, distance / Size);
    FUSEDOPS_UNROLL
    for (int i = 0; i < Size; ++i) {
      const bool is_second = ((distance < Size ? i : static_cast<int>(col)) & distance) != 0;
      const std::uint32_t flip = is_second ? ~magnitude_mask : 0;
      values[i] = exact_add(other[(i ^ distance) % Size], float_of(bits_in(own[i]) ^ flip));
    }
  }
  return values;
}

/// A last, partial run stays as it is.
template <bool Inverse, int Size>
FUSEDOPS_DEVICE floats<Size> hadamard(const floats<Size>& values, index_t col, index_t cols) {
  floats<Size> turned = Inverse ? with_hadamard_signs(hadamard_butterflies(values, col), col)
                                : hadamard_butterflies(with_hadamard_signs(values, col), col);
  FUSEDOPS_UNROLL
  for (int i = 0; i < Size; ++i) turned[i] = (col | 15) < cols ? turned[i] : values[i];
  return turned;
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
