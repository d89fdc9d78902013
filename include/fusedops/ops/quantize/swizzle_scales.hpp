// Copies a tensor's scales from one layout to another. A thread has four blocks of a line, padding included.
#pragma once

#include "../../arch/call.hpp"
#include "../../scaling/layouts.hpp"

FUSEDOPS_BEGIN_NAMESPACE

namespace FUSEDOPS_DETAIL {

template <class Scale>
struct swizzle_kernel {
  static constexpr int max_threads = 256;
  // A block's threads cover a rectangle, which is a few whole cache lines in every layout.
  static constexpr int tile_lines = 32;
  static constexpr int tile_blocks = 4 * max_threads / tile_lines;

  const Scale* from;
  Scale* to;
  scale_grid from_grid;
  scale_grid to_grid;

  [[nodiscard]] FUSEDOPS_HOST_DEVICE index_t tiles_down() const { return ceil_div(to_grid.padded_lines, tile_lines); }

  [[nodiscard]] launch_shape shape() const {
    return {tiles_down() * ceil_div(to_grid.padded_blocks, tile_blocks), max_threads};
  }

  FUSEDOPS_DEVICE void operator()(index_t tile) const {
    const index_t line = tile % tiles_down() * tile_lines + device::thread_index() % tile_lines;
    const index_t first = tile / tiles_down() * tile_blocks + index_t{4} * (device::thread_index() / tile_lines);
    Scale values[4] = {};
    FUSEDOPS_UNROLL
    for (int i = 0; i < 4; ++i) {
      if (line < to_grid.lines && first + i < to_grid.blocks) values[i] = from_grid.at(from, {line, first + i});
    }
    FUSEDOPS_UNROLL
    for (int i = 0; i < 4; ++i) {
      if (line < to_grid.padded_lines && first + i < to_grid.padded_blocks)
        to_grid.at(to, {line, first + i}) = values[i];
    }
  }
};

}  // namespace detail

/// `from` and `to` hold the scales of a tensor of `shape`, and have the `scale_count` of their layouts.
///
/// Fails, and writes nothing, on other sizes, null or foreign pointers, or any overlap.
template <class Mode, class From = scale_layout::plain, class To = scale_layout::swizzled, class Arch>
FUSEDOPS_HIDDEN status swizzle_scales(const basic_context<Arch>& ctx, extents shape,
                                      vector_view<const typename Mode::scale_type> from,
                                      vector_view<typename Mode::scale_type> to) {
  const detail::swizzle_kernel<typename Mode::scale_type> kernel{
      from.data, to.data, detail::lay_out_scales<Mode, From>(shape), detail::lay_out_scales<Mode, To>(shape)};
  static_assert(detail::facts_of_mode<Mode>::kind != detail::mode_kind::invalid,
                "fusedops: there is no such scaling mode");
  detail::call op(ctx, "swizzle_scales", 1);
  op.require(detail::is_possible(shape), "shape is %lld x %lld, which is negative or larger than any memory",
             shape.rows, shape.cols);
  const char* wrong_size = "%s has %lld elements, the scales of %lld x %lld take %lld in its layout";
  op.require(from.size == kernel.from_grid.count(), wrong_size, "from", from.size, shape.rows, shape.cols,
             kernel.from_grid.count());
  op.require(to.size == kernel.to_grid.count(), wrong_size, "to", to.size, shape.rows, shape.cols,
             kernel.to_grid.count());
  op.reads_elements("from", from);
  op.writes_elements("to", to);
  op.launch(kernel.shape(), kernel);
  return op.result();
}

FUSEDOPS_END_NAMESPACE
