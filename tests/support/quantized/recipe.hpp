// Everything that decides a quantized tensor's bytes, as run-time values, and where its scales lie.
#pragma once

#include <cfloat>
#include <optional>

#include "../random.hpp"
#include "formats.hpp"
#include "philox.hpp"

namespace fusedops_test {

enum class scaling : std::uint8_t { delayed, tensor, row, block, mx, nvfp4 };
enum class layout : std::uint8_t { plain, padded, transposed, swizzled };
enum class exponent_rule : std::uint8_t { round_up, floor, nearest };

inline constexpr float largest_bf16 = 0x1.FEp127F;

struct recipe {
  format element = format::e4m3;
  scaling mode = scaling::delayed;
  fo::extents block = {};  ///< zeros in modes without blocks
  layout order = layout::plain;

  bool power_of_two = false;
  float min_amax = 0;
  exponent_rule rule = exponent_rule::round_up;
  bool hadamard = false;
  float multiplier = 1;     ///< of delayed scaling
  float earlier_amax = 0;   ///< what delayed scaling finds in its amax
  bool keeps_amax = false;  ///< whether the option `amax` is given; NVFP4 needs it

  std::optional<float> known_amax = {};
  std::optional<rounding_key> stochastic = {};
  float overflow_multiplier = FLT_MAX;  ///< `largest_bf16` for block scaling in `quantize` of a bf16 input

  [[nodiscard]] bool has_blocks() const { return block.rows != 0; }
  [[nodiscard]] bool has_byte_scales() const { return mode == scaling::mx || mode == scaling::nvfp4; }
  [[nodiscard]] index_t values_per_byte() const { return element == format::e2m1 ? 2 : 1; }
  /// They are the first so many of `layout`.
  [[nodiscard]] int layout_count() const { return has_byte_scales() ? 4 : has_blocks() ? 3 : 1; }

  [[nodiscard]] std::string description() const {
    const char* const modes[] = {"delayed", "tensor", "row", "block", "mx", "nvfp4"};
    const char* const layouts[] = {"plain", "padded", "transposed", "swizzled"};
    return text("%s %s %ldx%ld %s, power_of_two %d, min_amax %g, rule %d, hadamard %d%s%s", table_of(element).name,
                modes[static_cast<int>(mode)], block.rows, block.cols, layouts[static_cast<int>(order)],
                static_cast<int>(power_of_two), min_amax, static_cast<int>(rule), static_cast<int>(hadamard),
                known_amax ? ", known amax" : "", stochastic ? ", stochastic" : "");
  }
};

/// Draws the layout and every option that the mode has.
inline recipe with_random_options(recipe how, random_source& random) {
  how.order = static_cast<layout>(random.below(how.layout_count()));
  if (how.mode == scaling::tensor || how.mode == scaling::row || how.mode == scaling::block) {
    how.power_of_two = random.one_in(2);
    how.min_amax = random.one_in(3) ? static_cast<float>(std::exp2(random.between(-14, 2))) : 0;
  }
  if (how.mode == scaling::delayed) {
    how.multiplier = static_cast<float>(std::exp2(random.between(-4, 10)));
    how.earlier_amax = random.one_in(2) ? static_cast<float>(std::exp2(random.between(-4, 10))) : 0;
  }
  if (how.mode == scaling::delayed || how.mode == scaling::tensor) how.keeps_amax = !random.one_in(3);
  if (how.mode == scaling::mx) how.rule = static_cast<exponent_rule>(random.below(3));
  if (how.mode == scaling::nvfp4) how.hadamard = random.one_in(2);
  return how;
}

inline index_t pieces(index_t count, index_t size) { return (count + size - 1) / size; }

/// The lines by blocks of docs/scaling.md.
class scale_grid {
 public:
  index_t lines = 1;
  index_t blocks = 1;

  scale_grid(const recipe& how, fo::extents shape) : order_(how.order), is_by_column_(how.block.cols == 1) {
    if (is_by_column_) {
      lines = shape.cols;
      block_length_ = how.block.rows;
      blocks = pieces(shape.rows, block_length_);
    } else if (how.has_blocks()) {
      line_height_ = how.mode == scaling::block ? how.block.rows : 1;
      lines = pieces(shape.rows, line_height_);
      block_length_ = how.block.cols;
      blocks = pieces(shape.cols, block_length_);
    } else if (how.mode == scaling::row) {
      lines = shape.rows;
    } else {
      line_height_ = INT64_MAX;
    }
    const bool pads_both = how.has_byte_scales() && order_ != layout::plain;
    const index_t line_unit = pads_both ? 128 : order_ == layout::transposed ? 4 : 1;
    padded_lines_ = pieces(lines, line_unit) * line_unit;
    padded_blocks_ = pads_both || order_ == layout::padded ? pieces(blocks, 4) * 4 : blocks;
  }

  /// With the padding.
  [[nodiscard]] index_t count() const { return padded_lines_ * padded_blocks_; }

  [[nodiscard]] index_t index(index_t i, index_t j) const {
    if (order_ == layout::transposed) return j * padded_lines_ + i;
    if (order_ != layout::swizzled) return i * padded_blocks_ + j;
    return 512 * (i / 128 * (padded_blocks_ / 4) + j / 4) + 16 * (i % 32) + 4 * (i % 128 / 32) + j % 4;
  }

  [[nodiscard]] index_t index_of_element(index_t row, index_t col) const {
    return is_by_column_ ? index(col, row / block_length_) : index(row / line_height_, col / block_length_);
  }

 private:
  layout order_;
  bool is_by_column_;
  index_t line_height_ = 1;
  index_t block_length_ = INT64_MAX;
  index_t padded_lines_;
  index_t padded_blocks_;
};

}  // namespace fusedops_test
