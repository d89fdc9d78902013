// Moves tokens of one head between global memory and panels of 64 columns in shared memory, by the copy engine.
#pragma once

#include "../problem.hpp"

#if defined(FUSEDOPS_BACKEND_CUDA)
#include "../../../../arch/cuda/wgmma.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

inline constexpr int panel_cols = 64;
inline constexpr int panel_row_bytes = 128;
inline constexpr int warp_tokens = 16;

/// A tensor map has one axis to spare, so samples and heads share it, in units of what divides both their strides.
struct head_map {
  tensor_map boxes;
  int sample_step, head_step;

  template <class T>
  bool encode(const heads_view<T>& view, int box_rows) {
    const head_strides strides = used_strides(view.shape, view.strides);
    index_t unit = strides.batch;
    for (index_t rest = strides.head; rest != 0;) {
      const index_t remainder = unit % rest;
      unit = rest;
      rest = remainder;
    }
    unit = larger<index_t>(unit, 1);
    const index_t count = ((view.shape.batch - 1) * strides.batch + (view.shape.heads - 1) * strides.head) / unit + 1;
    sample_step = static_cast<int>(strides.batch / unit);
    head_step = static_cast<int>(strides.head / unit);
    const index_t stride = view.shape.tokens > 1 ? strides.token : view.shape.size;
    return count <= INT32_MAX &&
           encode_tensor_map(boxes, {view.data, bytes_of<T>, view.shape.tokens, view.shape.size, stride, count, unit},
                             box_rows);
  }

  /// The tokens of a sequence from `first` on, of which only those before `end` exist.
  template <int Rows>
  FUSEDOPS_DEVICE box_position at(const sequence_span& span, int head, int first, int end, int panel) const {
    return box_at<Rows>(span.sample * sample_step + head * head_step, span.start + first, span.start + end,
                        panel * panel_cols);
  }
};

/// `Rows` tokens by `Cols` columns, a panel after the other.
template <class T, int Rows, int Cols>
struct head_tile {
  static constexpr int rows = Rows;
  static constexpr int panels = Cols / panel_cols;
  static constexpr int panel_step = Rows * panel_row_bytes;
  static constexpr int bytes = panels * panel_step;

  int place;

  /// As a factor whose lines are the tokens from `first_row` on.
  FUSEDOPS_DEVICE panel_factor<T, true, panel_step> by_token(int first_row = 0) const {
    return {place + first_row * panel_row_bytes};
  }

  /// As a factor that is summed over the tokens.
  FUSEDOPS_DEVICE panel_factor<T, false, panel_step> by_column(int first_panel = 0, int first_row = 0) const {
    return {place + first_panel * panel_step + first_row * panel_row_bytes};
  }

  /// By one thread. Tokens and columns that do not exist arrive as zeros.
  FUSEDOPS_DEVICE void load(const head_map& map, const sequence_span& span, int head, int first,
                            phase_barrier landed) const {
    FUSEDOPS_UNROLL
    for (int panel = 0; panel < panels; ++panel) {
      load_box(map.boxes, map.at<Rows>(span, head, first, span.length, panel), place + panel * panel_step, landed);
    }
  }

  /// A warp writes its 16 rows, from `first_col` on.
  template <int Tiles>
  FUSEDOPS_DEVICE void park(const words<4> (&values)[Tiles], int first_row, int first_col) const {
    const int lane = device::thread_index() & 31;
    const int own = place + (first_row + lane % 16) * panel_row_bytes + 16 * (lane / 16 ^ lane % 8);
    FUSEDOPS_UNROLL
    for (int tile = 0; tile < Tiles; ++tile) {
      const int col = first_col + 16 * tile;
      store_matrices<false>((own ^ 2 * (col % panel_cols)) + col / panel_cols * panel_step, values[tile]);
    }
  }

  /// A warp parks its rows and sends them to the tokens from `first` on, padding included. `await_sends` must come
  /// before that place is used again.
  template <int Tiles>
  FUSEDOPS_DEVICE void send(const words<4> (&values)[Tiles], int first_row, int first_panel, const head_map& map,
                            const sequence_span& span, int head, int first) const {
    park(values, first_row, first_panel * panel_cols);
    fence_for_engines();
    device::sync_wave();
    if (is_elected() && first < span.storage) {
      FUSEDOPS_UNROLL
      for (int panel = 0; panel < Tiles / 4; ++panel) {
        store_box(map.boxes, map.at<warp_tokens>(span, head, first, span.storage, panel),
                  place + (first_panel + panel) * panel_step + first_row * panel_row_bytes);
      }
    }
    commit_box_stores();
    device::sync_wave();
  }
};

FUSEDOPS_DEVICE void await_sends() {
  await_box_reads<0>();
  device::sync_wave();
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
#endif
