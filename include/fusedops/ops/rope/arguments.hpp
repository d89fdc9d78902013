// The tables and options of RoPE.
#pragma once

#include "../../core/either_width.hpp"
#include "../../core/heads.hpp"

FUSEDOPS_BEGIN_NAMESPACE

// A table has a row for each position, and a column for each pair of channels that it rotates.

struct rope_angle_table {
  matrix_view<const float> angles;
};

template <class T>
struct rope_cos_sin_table {
  matrix_view<const T> cos;
  matrix_view<const T> sin;
};

template <class Table>
struct rope_2d_table {
  Table by_row;
  Table by_column;
  index_t width;
};

/// In radians.
inline rope_angle_table rope_angles(matrix_view<const float> angles) { return {angles}; }

/// They are used as they are, so a factor on both scales the rotated channels.
template <class Cos, class Sin>
rope_cos_sin_table<std::remove_const_t<Cos>> rope_cos_sin(matrix_view<Cos> cos, matrix_view<Sin> sin) {
  return {cos, sin};
}

/// For an image `width` tokens wide. Two equally wide tables rotate one run of channels after the other: the first at
/// position / width, and the second at position % width.
template <class Table>
rope_2d_table<Table> rope_2d(const Table& by_row, const Table& by_column, index_t width) {
  return {by_row, by_column, width};
}

/// A position for each token, as int32 or int64: a matrix [batch, tokens], or a vector or single row for all samples.
class position_ids {
 public:
  position_ids() = default;
  template <class Index>
  position_ids(matrix_view<Index> ids) {
    static_assert(detail::is_index<Index> && sizeof(Index) >= 4,
                  "fusedops: position ids must be std::int32_t or std::int64_t");
    if constexpr (sizeof(Index) == 4) {
      views_.narrow = matrix(reinterpret_cast<const std::int32_t*>(ids.data), ids.rows, ids.cols, ids.stride);
    } else {
      views_.wide = matrix(reinterpret_cast<const std::int64_t*>(ids.data), ids.rows, ids.cols, ids.stride);
    }
  }
  template <class Index>
  position_ids(vector_view<Index> ids)
      : position_ids(detail::is_given(ids) ? detail::as_row(ids) : matrix_view<Index>{}) {}

 private:
  friend struct detail::widths;
  detail::either_width<matrix_view> views_;
};

/// By default a token's position is its index in its sample.
struct rope_options {
  /// Pairs channel 2i with 2i + 1. Otherwise channel i is paired with i + R/2.
  bool interleaved = false;
  /// Replaces the index. It goes with neither of the next two.
  position_ids positions{};
  /// [sequences + 1], rising from 0. The sequences are then packed into the tokens of a batch of one, and the index
  /// counts from the start of each. Tokens after the last one are copied.
  vector_view<const std::int32_t> starts{};
  /// [batch], or [sequences] if they are packed. Added to the index.
  vector_view<const std::int32_t> first_positions{};
};

FUSEDOPS_END_NAMESPACE
