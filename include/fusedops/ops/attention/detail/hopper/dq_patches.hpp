// The fp32 sums of dq, in patches of 64 queries by 64 columns. A patch lies as a warpgroup holds it: four sums of every
// thread, then the next four. Key tiles add to it in rising order, which a counter for each patch enforces.
#pragma once

#include "../../../../device/pack.hpp"
#include "head_boxes.hpp"

#if defined(FUSEDOPS_BACKEND_CUDA)
FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

struct dq_patches {
  static constexpr int floats_each = panel_rows * panel_cols;
  static constexpr int bytes_each = floats_each * bytes_of<float>;

  float* sums;
  std::uint32_t* counters;

  /// The first patch of a sample's head, at a padded row.
  template <int Size, class Inputs>
  FUSEDOPS_HOST_DEVICE static index_t index(const Inputs& in, int sample, int head, int padded_row) {
    return ((index_t{sample} * in.heads + head) * in.queries.padded_rows() + padded_row) / panel_rows *
           (Size / panel_cols);
  }

  /// The whole warpgroup calls it.
  FUSEDOPS_DEVICE static void park(const float (&values)[32], int place) {
    const int thread = device::thread_index() & (warpgroup_threads - 1);
    FUSEDOPS_UNROLL
    for (int i = 0; i < 32; i += 4) {
      store_words(at_place<words<4>>(place + 16 * (i / 4 * warpgroup_threads + thread)),
                  bit_cast<words<4>>(floats<4>{{values[i], values[i + 1], values[i + 2], values[i + 3]}}));
    }
  }
};

/// dq = scale * sums. A block has a patch, and a thread eight columns of two rows. The last patches go first, while
/// they are still in the cache.
template <class Problem, int Size>
struct round_dq_kernel {
  static constexpr int max_threads = 256;

  Problem work;
  dq_patches patches;
  index_t count;

  FUSEDOPS_DEVICE void operator()(index_t block) const {
    using value_type = typename decltype(work.in)::value_type;
    constexpr unsigned across = Size / panel_cols;
    const auto down = static_cast<unsigned>(work.in.queries.padded_rows() / panel_rows);
    const auto heads = static_cast<unsigned>(work.in.heads);
    const auto patch = static_cast<unsigned>(count - 1 - block);
    const int eighth = device::thread_index() % 8;
    const int quad = device::thread_index() / 8;
    const int first = eighth * warpgroup_threads + 4 * quad;
    const auto* from =
        reinterpret_cast<const floats<4>*>(patches.sums + index_t{patch} * dq_patches::floats_each) + first;
    floats<4> sums[4];
    FUSEDOPS_UNROLL
    for (int i = 0; i < 4; ++i) sums[i] = bit_cast<floats<4>>(load_words<4>(from + i));
    const bool has_sums = patches.counters[patch] != 0;

    const unsigned head = patch / across / down;
    const sequence_tile at =
        work.in.queries.tile_at(static_cast<int>(head / heads), static_cast<int>(patch / across % down) * panel_rows);
    const sequence_span span = work.in.queries.span(at.sequence);
    const int col = static_cast<int>(patch % across) * panel_cols + 8 * eighth;
    FUSEDOPS_UNROLL
    for (int slot = 0; slot < 2; ++slot) {
      const int query = at.first + 16 * (quad / 8) + quad % 8 + 8 * slot;
      if (query >= span.storage || col >= work.dq.shape.size) return;
      floats<8> row;
      FUSEDOPS_UNROLL
      for (int i = 0; i < 8; ++i) {
        row[i] = has_sums && query < span.length ? sums[i / 2][2 * slot + i % 2] * work.in.scale : 0;
      }
      store_words(work.dq.at(span.sample, span.start + query, head % heads) + col,
                  bit_cast<words<4>>(to_pack<value_type>(row)));
    }
  }
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
#endif
