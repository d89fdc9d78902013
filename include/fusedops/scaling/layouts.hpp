// Where a tensor's scales lie: a grid of lines by blocks, padded and ordered by a layout. docs/scaling.md has the
// table.
#pragma once

#include "../arch/backend.hpp"
#include "../core/views.hpp"
#include "modes.hpp"

FUSEDOPS_BEGIN_NAMESPACE

namespace scale_layout {
struct plain {};
struct padded {};
struct transposed {};
struct swizzled {};
}  // namespace scale_layout

// Not hidden: quantized tensors hold one.
namespace detail {

struct scale_position {
  index_t line;
  index_t block;
};

/// A layout at run time, so that a kernel serves all of them.
struct scale_grid {
  index_t lines, blocks;
  index_t padded_lines, padded_blocks;
  index_t line_step, block_step;  ///< when swizzled, `line_step` is that of 128 lines
  bool is_swizzled;
  bool has_padding;

  [[nodiscard]] FUSEDOPS_HOST_DEVICE constexpr index_t count() const { return padded_lines * padded_blocks; }

  template <class Scale>
  FUSEDOPS_HOST_DEVICE Scale& at(Scale* scales, scale_position position) const {
    if (sizeof(Scale) == 1 && is_swizzled) {
      const auto line = static_cast<std::uint32_t>(position.line);
      const std::uint32_t in_tile =
          (line & 31) * 16 + (line >> 5 & 3) * 4 + static_cast<std::uint32_t>(position.block & 3);
      return scales[(position.line >> 7) * line_step + (position.block >> 2) * 512 + in_tile];
    }
    return scales[position.line * line_step + position.block * block_step];
  }

  /// Whoever has the last block of a line, or the last line, also writes the padding that follows.
  template <class Scale>
  FUSEDOPS_DEVICE void write(Scale* scales, scale_position position, Scale value) const {
    at(scales, position) = value;
    if (!has_padding || (position.line + 1 != lines && position.block + 1 != blocks)) return;
    const auto more_lines = static_cast<int>(position.line + 1 == lines ? padded_lines - lines : 0);
    const auto more_blocks = static_cast<int>(position.block + 1 == blocks ? padded_blocks - blocks : 0);
    FUSEDOPS_NO_UNROLL
    for (int i = 1; i < 4 * (more_lines + 1); ++i) {
      if (i % 4 <= more_blocks) at(scales, {position.line + i / 4, position.block + i % 4}) = Scale{};
    }
  }
};

}  // namespace detail

namespace FUSEDOPS_DETAIL {

/// Of the element at (`row`, `col`).
template <class Mode>
FUSEDOPS_HOST_DEVICE constexpr scale_position position_of_scale(index_t row, index_t col) {
  using mode = facts_of_mode<Mode>;
  // Unsigned, which makes each division one shift.
  const auto part = [](index_t index, std::uint64_t length) {
    return length == 0 ? 0 : static_cast<index_t>(static_cast<std::uint64_t>(index) / length);
  };
  if (mode::runs_down) return {col, part(row, mode::rows)};
  return {part(row, mode::line_rows), part(col, mode::cols)};
}

FUSEDOPS_HOST_DEVICE constexpr bool is_possible(extents shape) {
  return shape.rows >= 0 && shape.cols >= 0 &&
         (static_cast<double>(shape.rows) + 1) * (static_cast<double>(shape.cols) + 1) < 0x1p60;
}

template <class Mode, class Layout>
FUSEDOPS_HOST_DEVICE constexpr scale_grid lay_out_scales(extents shape) {
  using mode = facts_of_mode<Mode>;
  constexpr bool is_byte = sizeof(typename Mode::scale_type) == 1;
  constexpr bool is_plain = std::is_same_v<Layout, scale_layout::plain>;
  constexpr bool is_transposed = std::is_same_v<Layout, scale_layout::transposed>;
  constexpr bool is_swizzled = std::is_same_v<Layout, scale_layout::swizzled>;
  static_assert(is_plain || (mode::has_blocks && (is_transposed || std::is_same_v<Layout, scale_layout::padded> ||
                                                  (is_swizzled && is_byte))),
                "fusedops: this mode has no such scale layout. Modes without blocks have only scale_layout::plain, and "
                "only MX and NVFP4 have scale_layout::swizzled");

  // Impossible extents get their error from the call, and must not overflow before it.
  const extents size = is_possible(shape) ? shape : extents{};
  const auto parts = [](index_t extent, int length) { return length == 0 ? 1 : ceil_div(extent, length); };
  const index_t lines = mode::runs_down ? size.cols : parts(size.rows, mode::line_rows);
  const index_t blocks = mode::runs_down ? parts(size.rows, mode::rows) : parts(size.cols, mode::cols);
  const index_t all_lines = is_plain ? lines : round_up(lines, is_byte ? 128 : (is_transposed ? 4 : 1));
  const index_t all_blocks = is_plain || (is_transposed && !is_byte) ? blocks : round_up(blocks, 4);
  return {lines,
          blocks,
          all_lines,
          all_blocks,
          is_transposed ? 1 : all_blocks * (is_swizzled ? 128 : 1),
          is_transposed ? all_lines : 1,
          is_swizzled,
          all_lines != lines || all_blocks != blocks};
}

}  // namespace detail

/// How many elements of `Mode::scale_type` the scales of a [rows, cols] tensor take, padding included.
template <class Mode, class Layout = scale_layout::plain>
FUSEDOPS_HOST_DEVICE constexpr index_t scale_count(index_t rows, index_t cols) {
  static_assert(detail::facts_of_mode<Mode>::kind != detail::mode_kind::invalid,
                "fusedops: there is no such scaling mode");
  return detail::lay_out_scales<Mode, Layout>({rows, cols}).count();
}

FUSEDOPS_END_NAMESPACE
