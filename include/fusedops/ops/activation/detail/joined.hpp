// [dgate, dup] as one matrix of twice the width, for an output whose blocks or rows span both halves.
// Each half reads the inputs for itself, the second time from the cache, unless the halves can be written apart.
#pragma once

#include "formulas.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// A site in a row that is a matrix's row twice over.
template <int Size, bool Aligned>
struct wrapping_site : pack_site<Size, Aligned> {};

template <class T, int Size, bool Aligned>
FUSEDOPS_DEVICE pack<T, Size> load_pack(const matrix_view<const T>& view, const wrapping_site<Size, Aligned>& at) {
  const auto wrapped = [&](index_t col) { return col < view.cols ? col : col - view.cols; };
  if constexpr (Aligned) {
    pack_site<Size, true> own = at;
    own.col = wrapped(at.col);
    return FUSEDOPS_NAMESPACE::load_pack(view, own);
  } else {
    const T* row = view.data + at.row * view.stride;
    return pack_from<T, Size>(at.count, [&](int i) { return row[wrapped(at.col + i)]; });
  }
}

template <class Gradient>
struct joined_gradient {
  using value_type = float;
  static constexpr int pack_size = Gradient::pack_size;
  static constexpr int lines = 1;
  static constexpr output_needs needs = Gradient::needs;
  Gradient halves;

  FUSEDOPS_HOST_DEVICE extents shape() const { return {halves.shape().rows, 2 * halves.shape().cols}; }

  template <class Site>
  FUSEDOPS_DEVICE auto load(const Site& at) const {
    return halves.load(wrapping_site<Site::size, Site::aligned>{at});
  }

  template <class Site, class Loaded>
  FUSEDOPS_DEVICE pack<float, Site::size> finish(const Site& at, const Loaded& own) const {
    const wrapping_site<Site::size, Site::aligned> wrapping{at};
    const auto gates = static_cast<int>(clamped<index_t>(halves.shape().cols - at.col, 0, Site::size));
    typename Gradient::template results<Site::size> all{};
    if (Site::aligned && gates == 0) {  // apart, so that each half computes only its own
      all.dgate = halves.compute(wrapping, own).dup;
    } else {
      all = halves.compute(wrapping, own);
      FUSEDOPS_UNROLL
      for (int i = 0; !Site::aligned && i < Site::size; ++i) {
        const std::uint32_t dgate = all.dgate.word[i];
        const std::uint32_t dup = all.dup.word[i];
        all.dgate.word[i] = i < gates ? dgate : dup;
      }
    }
    halves.add_along_row(at, all.row_term);
    return all.dgate;
  }
};

/// Gives a pair to the two halves of one output, when no block spans both.
template <class Output>
struct side_by_side {
  static constexpr output_needs needs = needs_of<Output>() | output_needs{output_needs::cells};
  Output output;
  index_t half_cols;

  template <class Place, class Cell>
  FUSEDOPS_DEVICE void store_cell(const Place& place, const Cell& pairs) const {
    detail::store_cell(output, place, side_of<true>(pairs));
    detail::store_cell(output, place.moved_by(half_cols), side_of<false>(pairs));
  }
};

/// `Width` is about a half.
template <class Width, class Gradient, class Output, class Arch>
void launch_joined(call<Arch>& op, const Gradient& halves, const Output& output) {
  constexpr output_needs needs = needs_of<Output>();
  const extents shape = halves.shape();
  const bool aligned = choose_aligned<Width>(op, shape.cols, op.pack_size());
  if constexpr (!needs.tiles() && !needs.any(output_needs::whole_row)) {
    if (aligned && shape.cols % needs.block_cols == 0) {
      using only_aligned = fixed_width<Gradient::pack_size>;
      using formula = map_cells<Gradient, side_by_side<Output>>;
      return launch_elementwise<only_aligned>(op, shape, true, formula{halves, {output, shape.cols}});
    }
  }
  launch_map<any_width>(op, joined_gradient<Gradient>{halves}, output);
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
