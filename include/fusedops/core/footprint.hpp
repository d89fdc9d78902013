// The bytes that an argument covers, and whether two arguments share any.
#pragma once

#include "integers.hpp"

FUSEDOPS_BEGIN_NAMESPACE
// Not hidden: the public `operands` class holds footprints.
namespace detail {

/// A run of bytes, repeated along up to three axes.
struct footprint {
  struct axis {
    index_t count, step;
  };

  index_t begin = 0;
  index_t run_bytes = 0;
  int rank = 0;
  axis axes[3] = {};  ///< by rising step

  /// Adds an axis. One of a single entry is left out.
  void repeat(index_t count, index_t step) {
    if (count <= 1) return;
    int at = rank++;
    for (; at > 0 && axes[at - 1].step > step; --at) axes[at] = axes[at - 1];
    axes[at] = {count, step};
  }

  [[nodiscard]] index_t span() const {
    index_t bytes = run_bytes;
    for (int i = 0; i < rank; ++i) bytes += (axes[i].count - 1) * axes[i].step;
    return bytes;
  }

  [[nodiscard]] index_t end() const { return begin + span(); }
  [[nodiscard]] axis outer() const { return rank == 0 ? axis{1, 0} : axes[rank - 1]; }

  /// What the outer axis repeats, at one of its positions.
  [[nodiscard]] footprint part(index_t position) const {
    footprint inner = *this;
    inner.begin += position * outer().step;
    inner.rank -= 1;
    return inner;
  }

  /// True if each axis steps over all that lies inside it, so that no byte is covered twice.
  [[nodiscard]] bool is_nested() const {
    for (footprint rest = *this; rest.rank > 0; rest = rest.part(0)) {
      if (rest.outer().step < rest.part(0).span()) return false;
    }
    return true;
  }

  [[nodiscard]] bool same_as(const footprint& other) const {
    bool same = begin == other.begin && run_bytes == other.run_bytes && rank == other.rank;
    for (int i = 0; same && i < rank; ++i)
      same = axes[i].count == other.axes[i].count && axes[i].step == other.axes[i].step;
    return same;
  }
};

/// Exact, so that column slices of one buffer, whose rows interleave, count as separate.
// NOLINTNEXTLINE(misc-no-recursion): each level takes an axis away
inline bool overlap(const footprint& a, const footprint& b) {
  if (a.run_bytes == 0 || b.run_bytes == 0) return false;
  if (a.end() <= b.begin || b.end() <= a.begin) return false;
  if (a.outer().step < b.outer().step) return overlap(b, a);
  if (a.outer().step == 0) return true;
  // With equal steps only the difference of two positions matters, so one part of b stands for all.
  const index_t step = a.outer().step;
  const bool is_in_step = b.outer().step == step;
  const footprint other = is_in_step ? b.part(0) : b;
  const index_t first = larger((other.begin - a.part(0).end()) / step, is_in_step ? 1 - b.outer().count : 0);
  const index_t last = smaller((other.end() - a.begin) / step, a.outer().count - 1);
  for (index_t position = first; position <= last; ++position) {
    if (overlap(a.part(position), other)) return true;
  }
  return false;
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
