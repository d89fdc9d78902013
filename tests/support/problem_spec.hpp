// What a test asks of a problem: its size, where its operands lie, and which optional features it uses.
#pragma once

#include "random.hpp"
#include "tensor.hpp"

namespace fusedops_test {

enum class arrangement : std::uint8_t {
  dense,
  padded,     ///< each operand has its own offset and stride, and they keep 16-byte alignment
  scattered,  ///< the same with no alignment
};

enum class usage : std::uint8_t {
  mixed,          ///< the seed decides which optional operands exist, and which outputs are written in place
  plain,          ///< all operands exist and are apart
  in_place,       ///< all operands exist, and every output that may overwrite an input does
  separate_rows,  ///< as plain, with options under which no row's result depends on the others
};

/// Something unusual about a single operand.
enum class oddity : std::uint8_t { shifted, wider_stride, odd_stride, zero_stride, huge_stride };

struct problem_spec {
  index_t rows;
  index_t cols;
  usage use = usage::plain;
  arrangement layout = arrangement::dense;
  std::uint64_t seed = 0;
  std::string odd_operand = {};
  oddity odd = oddity::shifted;
  index_t leading_rows = 0;  ///< rows of zeros before the others: they make a problem large, but need no reference

  [[nodiscard]] std::string description() const {
    const char* const uses[] = {"mixed", "plain", "in place", "separate rows"};
    const char* const layouts[] = {"dense", "padded", "scattered"};
    const char* const oddities[] = {" shifted", " wider", " with odd stride", " with stride 0", " with stride 2^30"};
    return text("%ld x %ld, %s, %s, seed %lu", leading_rows + rows, cols, uses[static_cast<int>(use)],
                layouts[static_cast<int>(layout)], seed) +
           (odd_operand.empty() ? "" : ", " + odd_operand + oddities[static_cast<int>(odd)]);
  }

  /// The stride is a matrix's; a vector ignores it.
  [[nodiscard]] placement place(const std::string& name, index_t width, random_source& random) const {
    if (name == odd_operand) {
      const index_t strides[] = {width, width + 8, width + 1, 0, index_t{1} << 30};
      return {odd == oddity::shifted ? 1 : 0, strides[static_cast<int>(odd)]};
    }
    if (layout == arrangement::dense) return {};
    const index_t step = layout == arrangement::padded ? 8 : 1;
    return {step * random.below(8), width + step * random.below(8)};
  }
};

}  // namespace fusedops_test
