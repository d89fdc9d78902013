// Both vendors' matrix instructions on the host back end, with the lane layouts that their manuals give.
// ../cuda and ../hip document each. The lanes meet once for an instruction, and the first does the work of all.
#pragma once

#include <array>

#include "../matrix/mfma_tile.hpp"
#include "../matrix/mma_tile.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

template <class Arch, class T>
inline constexpr bool multiplies = true;
inline constexpr bool widens_fp8 = false;

inline void async_copy_or_zero(int place, const void* from, bool exists) {
  alignas(16) static constexpr words<4> zeros{};
  async_copy<4>(at_place<words<4>>(place), exists ? from : &zeros);
}

/// Puts the elements of `count` words `step` floats apart.
template <class T>
void unpack_words(const std::uint32_t* word, int count, float* to, index_t step) {
  if constexpr (is_fp8<T>) {
    static const std::array<float, 256> table = [] {
      std::array<float, 256> values{};
      for (std::uint32_t code = 0; code < 256; ++code) values[code] = decode_narrow<T>(code);
      return values;
    }();
    const float* values = table.data();
    for (int i = 0; i < 4 * count; ++i) to[i * step] = values[word[i / 4] >> (8 * (i % 4)) & 0xFFU];
  } else {
    for (int i = 0; i < 2 * count; ++i) {
      const auto code = static_cast<std::uint16_t>(word[i / 2] >> (16 * (i % 2)));
      const std::uint32_t widened = std::uint32_t{code} << 16;
      if constexpr (std::is_same_v<T, bf16>) {
        std::memcpy(to + i * step, &widened, sizeof(float));
      } else {
        to[i * step] = decode_f16(code);
      }
    }
  }
}

/// One instruction's factors, taken out of the lanes.
struct unpacked_factors {
  static constexpr int size = 16;
  using quad = float __attribute__((vector_size(16)));
  quad rows[32][size / 4];  ///< [depth][row]
  float cols[size][32];     ///< [column][depth]

  float* row_element(int row, int depth) { return reinterpret_cast<float*>(rows[depth]) + row; }

  /// Rows `4 * quarter` and the next three of a column. Each product is exact.
  [[nodiscard]] quad product(int quarter, int col, int depth) const {
    quad sum{};
    for (int k = 0; k < depth; ++k) sum += rows[k][quarter] * cols[col][k];
    return sum;
  }
};

struct lane_operands {
  const std::uint32_t* a;
  const std::uint32_t* b;
  float* sums;
};

struct emulated_mma_unit {
  template <bool Transposed>
  static words<4> load_matrices(int place) {
    struct request {
      const void* row;
      std::uint16_t halves[8];
    } own{at_place<words<4>>(place), {}};
    require_aligned<4>(own.row);
    if (request* const* lanes = gpu().meet_wave(own, __LINE__)) {
      for (int source = 0; source < 32; ++source) {
        std::uint16_t row[8];
        std::memcpy(row, lanes[source]->row, sizeof(row));
        for (int i = 0; i < 8; ++i) {
          const int line = Transposed ? i : source % 8;
          const int depth = Transposed ? source % 8 : i;
          lanes[4 * line + depth / 2]->halves[2 * (source / 8) + depth % 2] = row[i];
        }
      }
    }
    return bit_cast<words<4>>(own.halves);
  }

  template <class A, class B>
  // NOLINTNEXTLINE(readability-non-const-parameter): written through `own`
  static void multiply(const words<4>& a, const words<2>& b, float* sums) {
    lane_operands own{a.word, b.word, sums};
    lane_operands* const* lanes = gpu().meet_wave(own, __LINE__);
    if (lanes == nullptr) return;
    constexpr int per_word = 4 / bytes_of<A>;
    unpacked_factors factors;
    for (int lane = 0; lane < 32; ++lane) {
      const auto depth = [&](int half) { return per_word * (4 * half + lane % 4); };
      for (int i = 0; i < 4; ++i) {
        unpack_words<A>(lanes[lane]->a + i, 1, factors.row_element(lane / 4 + 8 * (i % 2), depth(i / 2)), factors.size);
      }
      for (int i = 0; i < 2; ++i) unpack_words<B>(lanes[lane]->b + i, 1, &factors.cols[lane / 4][depth(i)], 1);
    }
    for (int col = 0; col < 8; ++col) {
      for (int quarter = 0; quarter < 4; ++quarter) {
        const unpacked_factors::quad sum = factors.product(quarter, col, 8 * per_word);
        for (int i = 0; i < 4; ++i) {
          const int row = 4 * quarter + i;
          lanes[4 * (row % 8) + col / 2]->sums[2 * (row / 8) + col % 2] += sum[i];
        }
      }
    }
  }
};

/// `Depth` is that of the target's 16-bit instruction.
template <int Depth>
struct emulated_mfma_unit {
  template <class T>
  static constexpr int words_of = is_fp8<T> ? 2 : Depth / 8;

  template <class A, class B, int Words>
  // NOLINTNEXTLINE(readability-non-const-parameter): written through `own`
  static void multiply(const words<Words>& a, const words<Words>& b, float* sums) {
    lane_operands own{a.word, b.word, sums};
    lane_operands* const* lanes = gpu().meet_wave(own, __LINE__);
    if (lanes == nullptr) return;
    constexpr int per_lane = Words * 4 / bytes_of<A>;
    unpacked_factors factors;
    for (int lane = 0; lane < 64; ++lane) {
      const int depth = per_lane * (lane / 16);
      unpack_words<A>(lanes[lane]->a, Words, factors.row_element(lane % 16, depth), factors.size);
      unpack_words<B>(lanes[lane]->b, Words, &factors.cols[lane % 16][depth], 1);
    }
    for (int lane = 0; lane < 64; ++lane) {
      const unpacked_factors::quad sum = factors.product(lane / 16, lane % 16, 4 * per_lane);
      for (int i = 0; i < 4; ++i) lanes[lane]->sums[i] += sum[i];
    }
  }
};

template <class Arch>
using matrix_tile = std::conditional_t<Arch::made_by == arch::vendor::nvidia, mma_tile<emulated_mma_unit>,
                                       mfma_tile<emulated_mfma_unit<Arch::matrix_instruction.k>>>;

}  // namespace detail
FUSEDOPS_END_NAMESPACE
