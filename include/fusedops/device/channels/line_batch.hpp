// The packs that a thread of a channel kernel has in flight at once: one in each of a few lines.
#pragma once

#include "../pack_access.hpp"
#include "../team.hpp"
#include "channel_tile.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

template <int Size, int Lines, bool Aligned, bool InPlanes>
class line_batch {
 public:
  static constexpr int size = Size;
  static constexpr int lines = Lines;
  /// Whether a place of the pack can exist in one line and not in another that has elements.
  static constexpr bool is_ragged = InPlanes && !Aligned;

  /// Loads that have been started. A misaligned pack waits as the aligned words around it, because shifting it at once
  /// would hold up the next load.
  template <class T>
  struct loads {
    using pack_type = pack<T, Size>;
    using window = words<pack_type::word_count + granule_words<pack_type>>;
    matrix_view<const T> view;
    std::conditional_t<Aligned, pack_type, window> of_line[Lines];
  };

  FUSEDOPS_DEVICE line_batch(const channel_tile<Size, InPlanes>& tile, index_t batch)
      : tile_(tile), grid_(tile.grid), first_(batch * lines_of_block(Lines) + tile.group) {
    const bool has_place = tile.group < grid_.groups && tile.lane * Size < tile.cols;
    left_ = has_place ? static_cast<int>(clamped<index_t>(grid_.lines - first_, 0, INT32_MAX)) : 0;
  }

  FUSEDOPS_DEVICE bool has(int line) const { return line * grid_.groups < left_; }
  FUSEDOPS_DEVICE int count(int line) const { return site(line).count; }

  template <class T>
  FUSEDOPS_DEVICE loads<T> load(const planes_view<const T>& tensor) const {
    using pack_type = pack<T, Size>;
    loads<T> started{view_of(tensor), {}};
    FUSEDOPS_UNROLL
    for (int line = 0; line < Lines; ++line) {
      const pack_site<Size, Aligned> at = site(line);
      const T* from = address(started.view, at);
      if constexpr (Aligned) {
        if (has(line)) started.of_line[line] = load_aligned<pack_type>(from);
      } else if (at.is_inner) {
        constexpr int granule = granule_words<pack_type>;
        const char* boundary = reinterpret_cast<const char*>(from) - bytes_past_boundary<granule>(from);
        started.of_line[line] = load_in_parts<typename loads<T>::window, granule>(boundary);
      }
    }
    return started;
  }

  template <bool Wanted, class T>
  FUSEDOPS_DEVICE auto load_if([[maybe_unused]] const planes_view<const T>& tensor) const {
    if constexpr (Wanted) {
      return load(tensor);
    } else {
      return none_t{};
    }
  }

  /// Elements that do not exist are zero.
  template <class T>
  FUSEDOPS_DEVICE floats<Size> values(const loads<T>& started, int line) const {
    using pack_type = pack<T, Size>;
    if constexpr (Aligned) {
      return to_floats(started.of_line[line]);
    } else {
      const pack_site<Size, Aligned> at = site(line);
      const T* from = address(started.view, at);
      auto cut = cut_window<pack_type>(started.of_line[line], bytes_past_boundary<granule_words<pack_type>>(from));
      if (!at.is_inner && at.count > 0) cut = pack_from<T, Size>(at.count, [&](int i) { return from[i]; });
      return to_floats(cut);
    }
  }

  /// The whole wave must call it, whether it has the line or not.
  template <class T>
  FUSEDOPS_DEVICE void store(const planes_view<T>& tensor, int line, const floats<Size>& results) const {
    if constexpr (Aligned) {
      // Where nvcc sees how an address in planes is made, it stores word by word.
      T* to = kept_global(address(view_of(tensor), site(line)));
      if (has(line)) store_aligned(to, to_pack<T>(results));
    } else {
      store_pack(view_of(tensor), site(line), to_pack<T>(results));
    }
  }

 private:
  FUSEDOPS_DEVICE int lines_of_block(int of_thread) const { return grid_.groups * of_thread; }

  template <class T>
  FUSEDOPS_DEVICE static T* address(const matrix_view<T>& view, const pack_site<Size, Aligned>& at) {
    return view.data + at.row * view.stride + at.col;
  }

  /// The matrix that `site` counts in. For channels-last its rows are the batch's own, a constant step apart.
  template <class T>
  FUSEDOPS_DEVICE matrix_view<T> view_of(const planes_view<T>& tensor) const {
    const index_t stride = tensor.strides.batch;
    if constexpr (InPlanes) {
      return {tensor.data + (tile_.is_channel() ? tile_.index * tensor.strides.channel : 0), 0, 0, stride};
    } else {
      return {tensor.data + (grid_.first_sample + first_ * grid_.fold) * stride, 0, 0,
              lines_of_block(grid_.fold) * stride};
    }
  }

  FUSEDOPS_DEVICE pack_site<Size, Aligned> site(int line) const {
    index_t row = line;
    index_t col = tile_.first_col + tile_.lane * Size;
    if constexpr (InPlanes) {
      const auto number = static_cast<std::uint32_t>(first_) + static_cast<std::uint32_t>(line * grid_.groups);
      row = grid_.by_plane_packs.quotient(number);
      col += index_t{grid_.by_plane_packs.remainder(number)} * Size;
    }
    if constexpr (Aligned) {
      return {row, col, has(line) ? Size : 0, false, false, false};
    } else {
      auto at = site_at<Size, false>(row, has(line), col, grid_.cols, lane_in_wave(), device::wave_size());
      // A tile's width need not divide the wave's.
      at.left_is_inner = at.left_is_inner && (tile_.is_channel() || tile_.lane > 0);
      at.right_has_next = at.right_has_next && (tile_.is_channel() || tile_.lane + 1 < grid_.lanes);
      return at;
    }
  }

  const channel_tile<Size, InPlanes>& tile_;
  const channel_grid& grid_;
  index_t first_;
  int left_;  ///< lines of the grid from the first on; none in a thread that has no place in the tile
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
