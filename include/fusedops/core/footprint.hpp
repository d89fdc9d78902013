// The bytes that an argument covers, and whether two arguments share any.
#pragma once

#include "integers.hpp"

FUSEDOPS_BEGIN_NAMESPACE
// Not hidden: the public `operands` class holds footprints.
namespace detail {

/// `rows` runs of `row_bytes` bytes, `stride_bytes` apart.
struct footprint {
  index_t begin;
  index_t rows;
  index_t row_bytes;
  index_t stride_bytes;

  [[nodiscard]] bool empty() const { return rows == 0 || row_bytes == 0; }
  [[nodiscard]] index_t end() const { return begin + (rows - 1) * stride_bytes + row_bytes; }

  [[nodiscard]] bool same_as(const footprint& other) const {
    return begin == other.begin && rows == other.rows && row_bytes == other.row_bytes &&
           (rows == 1 || stride_bytes == other.stride_bytes);
  }

  [[nodiscard]] bool touches(index_t from, index_t to) const {
    if (to <= begin || from >= end()) return false;
    if (from < begin + row_bytes || stride_bytes <= row_bytes) return true;
    const index_t first_row_ending_later = (from - begin - row_bytes) / stride_bytes + 1;
    return begin + first_row_ending_later * stride_bytes < to;
  }
};

/// Exact, so that column slices of one buffer, whose rows interleave, count as separate.
inline bool overlap(const footprint& a, const footprint& b) {
  if (a.empty() || b.empty() || a.end() <= b.begin || b.end() <= a.begin) return false;
  const footprint& first = a.begin <= b.begin ? a : b;
  const footprint& second = a.begin <= b.begin ? b : a;
  // With equal strides, each row of the later matrix falls into the same gap as its first row.
  const index_t rows_to_try = a.stride_bytes == b.stride_bytes ? 1 : second.rows;
  for (index_t row = 0; row < rows_to_try; ++row) {
    const index_t from = second.begin + row * second.stride_bytes;
    if (first.touches(from, from + second.row_bytes)) return true;
  }
  return false;
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
