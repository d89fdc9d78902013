// Packs of 8-bit and 4-bit codes: their conversions, and their loads and stores at any alignment.
#pragma once

#include "../core/operands.hpp"
#include "pack_access.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

template <class T, int Size>
inline constexpr int code_bytes = Size * bits_per_value<T> / 8;

/// Four e2m1 codes fill only the low half of their word.
template <class T, int Size>
using code_pack = pack<std::uint8_t, larger(code_bytes<T, Size>, 4)>;

template <class T, int Size>
FUSEDOPS_DEVICE code_pack<T, Size> to_codes(const floats<Size>& values) {
  code_pack<T, Size> codes{};
  FUSEDOPS_UNROLL
  for (int i = 0; i < Size; i += 2) {
    const int bit = i * bits_per_value<T>;
    codes.word[bit / 32] |= encode_narrow_pair<T>(values[i], values[i + 1]) << (bit % 32);
  }
  return codes;
}

/// `random` has 16 bits for each value.
template <class T, int Size>
FUSEDOPS_DEVICE code_pack<T, Size> to_codes(const floats<Size>& values, const words<Size / 2>& random) {
  code_pack<T, Size> codes{};
  FUSEDOPS_UNROLL
  for (int i = 0; i < Size; ++i) {
    const int bit = i * bits_per_value<T>;
    const std::uint32_t own = (random.word[i / 2] >> (16 * (i % 2))) & 0xFFFFU;
    codes.word[bit / 32] |= encode_narrow_stochastic<T>(values[i], own) << (bit % 32);
  }
  return codes;
}

template <class T, int Size>
FUSEDOPS_DEVICE floats<Size> from_codes(const code_pack<T, Size>& codes) {
  floats<Size> values;
  FUSEDOPS_UNROLL
  for (int i = 0; i < Size; i += 2) {
    const int bit = i * bits_per_value<T>;
    const float_pair pair = decode_narrow_pair<T>(codes.word[bit / 32] >> (bit % 32));
    values[i] = pair.low;
    values[i + 1] = pair.high;
  }
  return values;
}

template <class T>
FUSEDOPS_HOST_DEVICE auto as_bytes(const matrix_view<T>& view) {
  using byte = std::conditional_t<std::is_const_v<T>, const std::uint8_t, std::uint8_t>;
  constexpr int shift = bits_per_value<T> == 4 ? 1 : 0;
  return matrix_view<byte>{reinterpret_cast<byte*>(view.data), view.rows,
                           view.cols > 0 ? ((view.cols - 1) >> shift) + 1 : view.cols, view.stride >> shift};
}

/// The bytes of a matrix of codes, for declaring it.
template <class T>
auto checked_bytes(operands& call, const char* name, const matrix_view<T>& view) {
  call.require(bits_per_value<T> == 8 || view.rows <= 1 || view.stride % 2 == 0,
               "%s has the row stride %lld, but rows of e2m1 must start at whole bytes", name, view.stride);
  call.require(std::is_const_v<T> || view.rows <= 1 || view.stride < 0 || view.stride >= view.cols,
               "%s has row stride %lld, less than its %lld columns", name, view.stride, view.cols);
  return as_bytes(view);
}

template <class T, class Site>
FUSEDOPS_DEVICE pack_site<code_bytes<T, Site::size>, Site::aligned> byte_site(const Site& at) {
  constexpr int shift = bits_per_value<T> == 4 ? 1 : 0;
  return {at.row, at.col >> shift, (at.count + shift) >> shift, at.is_inner, at.left_is_inner, at.right_has_next};
}

/// Of a last, odd e2m1 code, the rest of the byte.
template <class T, class Site, class Codes>
FUSEDOPS_DEVICE void clear_spare_half(const Site& at, Codes& codes) {
  if (bits_per_value<T> == 4 && !Site::aligned && at.count < Site::size) codes.word[0] &= (1U << (4 * at.count)) - 1;
}

/// Codes that do not exist read as zero.
template <class T, class Site>
FUSEDOPS_DEVICE code_pack<T, Site::size> load_codes(const matrix_view<T>& view, const Site& at) {
  auto codes = load_pack(as_bytes(view), byte_site<T>(at));
  clear_spare_half<T>(at, codes);
  return codes;
}

/// Every lane of the wave must call it, those with no elements too.
template <class T, class Site>
FUSEDOPS_DEVICE void store_codes(const matrix_view<T>& view, const Site& at, code_pack<T, Site::size> codes) {
  constexpr int size = code_bytes<T, Site::size>;
  clear_spare_half<T>(at, codes);
  const auto bytes = as_bytes(view);
  const auto own = byte_site<T>(at);
  std::uint8_t* to = bytes.data + own.row * bytes.stride + own.col;
  if constexpr (size < 4) {
    store_elements<0, size>(to, codes, 0, Site::aligned && own.count > 0 ? size : own.count);
  } else if (Site::aligned || ((static_cast<index_t>(address_of(bytes.data)) | bytes.stride) & (size - 1)) != 0) {
    store_pack(bytes, own, codes);
  } else if (own.count == size) {  // the usual ragged tensor, as a GEMM wants its rows aligned
    store_aligned(to, codes);
  } else if (own.count > 0) {
    store_elements<0, size - 1>(to, codes, 0, own.count);
  }
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
