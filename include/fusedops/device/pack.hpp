// Packs: the few neighbouring elements of a row that one thread moves at a time.
#pragma once

#include "../arch/backend.hpp"
#include "../core/dtypes.hpp"

FUSEDOPS_BEGIN_NAMESPACE

/// `Size` elements as they lie in memory. Held as words, so that 16-bit elements share registers.
template <class T, int Size>
struct pack {
  static_assert(Size * sizeof(T) % 4 == 0, "fusedops: a pack is a whole number of 32-bit words");
  static constexpr int word_count = Size * detail::bytes_of<T> / 4;
  std::uint32_t word[word_count];
};

/// `Size` values to compute with.
template <int Size>
struct floats {
  static constexpr int size = Size;
  float value[Size];

  FUSEDOPS_HOST_DEVICE float& operator[](int i) { return value[i]; }
  FUSEDOPS_HOST_DEVICE float operator[](int i) const { return value[i]; }
};

namespace FUSEDOPS_DETAIL {

/// Where a thread's pack lies. Packs start at multiples of `size` columns, whatever the addresses are, and
/// neighbouring lanes hold neighbouring packs. `Aligned` promises that every pack is whole and aligned.
template <int Size, bool Aligned>
struct pack_site {
  static constexpr int size = Size;
  static constexpr bool aligned = Aligned;
  index_t row;
  index_t col;
  int count;  ///< how many of the elements exist; 0 in a lane that only joins shuffles

  // For `load_pack` and `store_pack` in a misaligned row.
  bool is_inner;        ///< the packs before and after this one are whole
  bool left_is_inner;   ///< the lane before this one has the previous pack, and that is inner
  bool right_has_next;  ///< the lane after this one has the next pack
};

}  // namespace detail

template <class T, int Size>
FUSEDOPS_DEVICE floats<Size> to_floats(const pack<T, Size>& stored) {
  floats<Size> values;
  FUSEDOPS_UNROLL
  for (int i = 0; i < pack<T, Size>::word_count; ++i) {
    const std::uint32_t word = stored.word[i];
    if constexpr (std::is_same_v<T, float>) {
      values[i] = detail::bit_cast<float>(word);
    } else if constexpr (std::is_same_v<T, bf16>) {
      values[2 * i] = detail::bit_cast<float>(word << 16);
      values[2 * i + 1] = detail::bit_cast<float>(word & 0xFFFF0000U);
    } else {
      static_assert(std::is_same_v<T, f16>);
      const detail::float_pair pair = detail::decode_f16_pair(word);
      values[2 * i] = pair.low;
      values[2 * i + 1] = pair.high;
    }
  }
  return values;
}

/// Rounds to nearest, ties to even.
template <class T, int Size>
FUSEDOPS_DEVICE pack<T, Size> to_pack(const floats<Size>& values) {
  pack<T, Size> stored;
  FUSEDOPS_UNROLL
  for (int i = 0; i < pack<T, Size>::word_count; ++i) {
    if constexpr (std::is_same_v<T, float>) {
      stored.word[i] = detail::bit_cast<std::uint32_t>(values[i]);
    } else if constexpr (std::is_same_v<T, bf16>) {
      stored.word[i] = detail::encode_bf16_pair(values[2 * i], values[2 * i + 1]);
    } else {
      static_assert(std::is_same_v<T, f16>);
      stored.word[i] = detail::encode_f16_pair(values[2 * i], values[2 * i + 1]);
    }
  }
  return stored;
}

namespace FUSEDOPS_DETAIL {

/// The site of the pack at `col` in a row of `cols`, for lane `lane` of the `lanes` in a wave that share the row.
template <int Size, bool Aligned>
FUSEDOPS_DEVICE pack_site<Size, Aligned> site_at(index_t row, bool row_exists, index_t col, index_t cols, int lane,
                                                 int lanes) {
  const int elements = Aligned ? Size : static_cast<int>(smaller<index_t>(cols - col, Size));
  return {row,
          col,
          row_exists && col < cols ? elements : 0,
          row_exists && col > 0 && col + 2 * index_t{Size} <= cols,
          lane > 0 && col > Size,
          lane + 1 < lanes};
}

/// Elements per pack, such that the widest of the types fills one 16-byte access.
template <class... T>
constexpr int pack_size_for() {
  int widest = 1;
  ((widest = larger(widest, bytes_of<T>)), ...);
  return 16 / widest;
}

template <int Size>
FUSEDOPS_DEVICE floats<Size> filled(float value) {
  floats<Size> values;
  FUSEDOPS_UNROLL
  for (int i = 0; i < Size; ++i) values[i] = value;
  return values;
}

/// Replaces the elements from `count` on.
template <int Size>
FUSEDOPS_DEVICE void fill_from(floats<Size>& values, int count, float filler) {
  FUSEDOPS_UNROLL
  for (int i = 0; i < Size; ++i) values[i] = i < count ? values[i] : filler;
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
