// Moves the rows of one head between global and shared memory, at any alignment. What does not exist becomes zeros.
#pragma once

#include "../../../../device/matrix/stage_loader.hpp"
#include "../sequences.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// With one chunk between rows, the same chunk of eight neighbouring rows lies in different banks. Unlike a swizzle,
/// that leaves every fragment at a constant distance from one address.
FUSEDOPS_HOST_DEVICE constexpr int staged_row_bytes(int size) { return 2 * size + 16; }

/// The rows and columns that exist of one head, from some token on.
template <class T>
struct head_rows {
  T* first;
  index_t stride;
  int rows;
  int cols;
  bool is_aligned;

  FUSEDOPS_DEVICE head_rows from_row(int row) const {
    return {first + row * stride, stride, rows - row, cols, is_aligned};
  }
};

template <class T>
FUSEDOPS_DEVICE head_rows<T> rows_of(const heads_view<T>& view, const sequence_span& span, int head, bool is_aligned) {
  return {view.at(span.sample, span.start, head), view.strides.token, span.length, static_cast<int>(view.shape.size),
          is_aligned};
}

/// A block's copies of `Rows` x `Size` elements, one step after the other. With `Async` a step writes shared memory
/// from `start` until it is waited for, and else only in `finish`.
template <class T, int Rows, int Size, int Threads, bool Async>
class head_loader {
 public:
  static constexpr int row_bytes = staged_row_bytes(Size);
  static constexpr int bytes = Rows * row_bytes;

  FUSEDOPS_DEVICE explicit head_loader(const head_rows<const T>& from)
      : next_(from.first), stride_(from.stride), cols_(from.cols), is_aligned_(from.is_aligned) {}

  /// `rows` exist, from this step's first on. Callers have that at hand, and no register for a copy.
  FUSEDOPS_DEVICE void start(int place, int rows) {
    if (is_aligned_) {
      const T* source = own_source();
      FUSEDOPS_UNROLL
      for (int row = 0; row < Rows; row += pass_rows, source += pass_rows * stride_) {
        FUSEDOPS_UNROLL
        for (int col = 0; col < Size; col += pass_cols) {
          if (has_rows())
            copy_[row / pass_rows][col / pass_cols].start_or_zero(own_place(place, row, col), source + col,
                                                                  exists(row, col, rows));
        }
      }
    } else if (Async) {
      load_misaligned(place, rows);
    }
    if (Async) next_ += Rows * stride_;
  }

  FUSEDOPS_DEVICE void finish(int place, int rows) {
    if (Async) return;
    if (is_aligned_) {
      FUSEDOPS_UNROLL
      for (int row = 0; row < Rows; row += pass_rows) {
        FUSEDOPS_UNROLL
        for (int col = 0; col < Size; col += pass_cols) {
          if (has_rows()) copy_[row / pass_rows][col / pass_cols].finish(own_place(place, row, col));
        }
      }
    } else {
      load_misaligned(place, rows);
    }
    next_ += Rows * stride_;
  }

  /// Goes back by `rows`, and on by `distance` elements.
  FUSEDOPS_DEVICE void rewind(int rows, index_t distance) { next_ += distance - rows * stride_; }

  /// For a step with no work to overlap. It must still be waited for.
  FUSEDOPS_DEVICE void load(int place, int rows) {
    start(place, rows);
    finish(place, rows);
  }

 private:
  static constexpr int row_threads = Size % 64 == 0 ? 8 : 4;
  static constexpr int pass_cols = 8 * row_threads;
  static constexpr int pass_rows = Threads / row_threads;

  FUSEDOPS_DEVICE static int own_row() { return device::thread_index() >> (row_threads == 8 ? 3 : 2); }
  FUSEDOPS_DEVICE static int own_col() { return 8 * (device::thread_index() & (row_threads - 1)); }
  FUSEDOPS_DEVICE static bool has_rows() { return Rows >= pass_rows || own_row() < Rows; }
  FUSEDOPS_DEVICE static int own_place(int place, int row, int col) {
    return place + own_row() * row_bytes + 2 * own_col() + row * row_bytes + 2 * col;
  }
  /// Worked out at each step: the block's own pointer is the same in all lanes, and so needs none of their registers.
  FUSEDOPS_DEVICE const T* own_source() const { return next_ + kept(own_row()) * stride_ + own_col(); }
  FUSEDOPS_DEVICE bool exists(int row, int col, int rows) const {
    return row < rows - own_row() && col < cols_ - own_col();
  }

  FUSEDOPS_DEVICE void load_misaligned(int place, int rows) const {
    constexpr int col_passes = Size / pass_cols;
    FUSEDOPS_NO_UNROLL
    for (int i = 0; has_rows() && i < ceil_div(Rows, pass_rows) * col_passes; ++i) {
      const int row = i / col_passes * pass_rows;
      const int col = i % col_passes * pass_cols;
      pack<T, 8> chunk{};
      const T* source = own_source() + row * stride_ + col;
      if (exists(row, col, rows)) chunk = pack_from<T, 8>(8, [&](int j) { return source[j]; });
      store_aligned(at_place<words<4>>(own_place(place, row, col)), chunk);
    }
  }

  const T* next_;
  index_t stride_;
  int cols_;
  bool is_aligned_;
  copy_in_flight<4, Async> copy_[ceil_div(Rows, pass_rows)][Size / pass_cols] = {};
};

/// The way back, by the whole block. Rows from `to.rows` up to `storage` are padding, and get zeros.
template <int Rows, int Size, int Threads, class T>
FUSEDOPS_DEVICE void store_staged_rows(int place, const head_rows<T>& to, int storage) {
  FUSEDOPS_NO_UNROLL
  for (int i = device::thread_index(); i < smaller(storage, Rows) * (Size / 8); i += Threads) {
    const int row = i / (Size / 8);
    const int col = 8 * (i % (Size / 8));
    if (col >= to.cols) continue;
    pack<T, 8> chunk{};
    if (row < to.rows)
      chunk = load_aligned<pack<T, 8>>(at_place<words<4>>(place + row * staged_row_bytes(Size) + 2 * col));
    T* target = to.first + row * to.stride + col;
    if (to.is_aligned) {
      store_aligned(target, chunk);
    } else {
      store_elements<0, 8>(target, chunk, 0, 8);
    }
  }
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
