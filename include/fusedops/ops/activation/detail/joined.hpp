// [dgate, dup] as one matrix of twice the width, for an output whose blocks or rows span both halves.
// Each half reads the inputs for itself, the second time from the cache.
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
    auto pair = halves.finish(wrapping_site<Site::size, Site::aligned>{at}, own);
    const auto gates = static_cast<int>(clamped<index_t>(halves.shape().cols - at.col, 0, Site::size));
    FUSEDOPS_UNROLL
    for (int i = 0; i < Site::size; ++i) {
      const std::uint32_t dgate = pair.first.word[i];
      const std::uint32_t dup = pair.second.word[i];
      pair.first.word[i] = (Site::aligned ? 0 : i) < gates ? dgate : dup;
    }
    return pair.first;
  }
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
