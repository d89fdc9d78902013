// A "cell" is the same pack of a few consecutive rows, its lines. A thread that has one keeps several loads in flight,
// and lets an output share its work between the lines.
#pragma once

#include "inputs_outputs.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

template <class Line, int Lines>
struct cell {
  Line line[Lines];
};

/// A `finish` that does nothing.
struct as_loaded {
  template <class Site, class Line>
  FUSEDOPS_DEVICE Line operator()(const Site& /*at*/, const Line& line) const {
    return line;
  }
};

/// Where the calling thread's cell is.
template <int Size, int Lines, bool Aligned>
class cell_place {
 public:
  using site = pack_site<Size, Aligned>;
  static constexpr int lines = Lines;

  /// `lane` is the thread's number among the `lanes` of its wave that share the rows.
  FUSEDOPS_DEVICE cell_place(extents shape, index_t row, index_t col, int lane, int lanes)
      : first_(site_at<Size, Aligned>(own(row), true, own(col), shape.cols, lane, lanes)),
        rows_(static_cast<int>(clamped<index_t>(shape.rows - row, 0, Lines))),
        existing_(own(col < shape.cols ? rows_ : 0)),
        cols_left_(shape.cols - col) {}

  /// Whether the pack that is `lanes` to the left of the thread's has elements in this line.
  FUSEDOPS_DEVICE bool has_left(int line, int lanes) const {
    return line < rows_ && cols_left_ > index_t{-lanes} * Size;
  }

  /// The same elements, `cols` further along a wider matrix.
  FUSEDOPS_DEVICE cell_place moved_by(index_t cols) const {
    cell_place moved = *this;
    moved.first_.col += cols;
    return moved;
  }

  FUSEDOPS_DEVICE site at(int line) const {
    site own = first_;
    own.row += line;
    own.count = line < existing_ ? (Aligned ? Size : own.count) : 0;
    own.is_inner = own.is_inner && line < existing_;
    return own;
  }

  /// The cell of `finish(site, load(site))`, with `Batch` loads in flight.
  template <int Batch = Lines, class Load, class Finish>
  FUSEDOPS_DEVICE auto read(Load load, Finish finish) const {
    cell<decltype(finish(at(0), load(at(0)))), Lines> values{};
    if constexpr (Aligned) {
      FUSEDOPS_UNROLL
      for (int first = 0; first < Lines; first += Batch) {
        decltype(load(at(0))) loaded[Batch];
        FUSEDOPS_UNROLL
        for (int i = 0; i < Batch; ++i) loaded[i] = load(at(first + i));
        FUSEDOPS_UNROLL
        for (int i = 0; i < Batch; ++i) values.line[first + i] = finish(at(first + i), loaded[i]);
      }
    } else {
      FUSEDOPS_NO_UNROLL
      for (int line = 0; line < Lines; ++line) {
        move_up(values);
        values.line[Lines - 1] = finish(at(line), load(at(line)));
      }
    }
    return values;
  }

  /// Calls `visit(site, line)` for each line. `IsLong` says that eight copies of it would be slow to compile.
  template <bool IsLong = false, class Line, class Visit>
  FUSEDOPS_DEVICE void each_line(cell<Line, Lines> values, Visit visit) const {
    if constexpr (Aligned && (!IsLong || Lines < 8)) {
      FUSEDOPS_UNROLL
      for (int line = 0; line < Lines; ++line) visit(at(line), values.line[line]);
    } else {
      FUSEDOPS_NO_UNROLL
      for (int line = 0; line < Lines; ++line) {
        visit(at(line), values.line[0]);
        move_up(values);
      }
    }
  }

 private:
  template <class Number>
  FUSEDOPS_DEVICE static Number own(Number value) {
    return Lines > 1 ? kept(value) : value;
  }

  /// Misaligned accesses are too much code to unroll, and registers have no run-time index.
  template <class Line>
  FUSEDOPS_DEVICE static void move_up(cell<Line, Lines>& values) {
    FUSEDOPS_UNROLL
    for (int line = 1; line < Lines; ++line) values.line[line - 1] = values.line[line];
  }

  site first_;
  int rows_;
  int existing_;  ///< lines in which the thread has elements
  index_t cols_left_;
};

/// A single pack as a cell.
template <class Site>
struct pack_place {
  using site = Site;
  static constexpr int lines = 1;
  const Site& own;

  FUSEDOPS_DEVICE const Site& at(int /*line*/) const { return own; }
  FUSEDOPS_DEVICE bool has_left(int /*line*/, int /*lanes*/) const { return own.count > 0; }  ///< asked of 0 lanes

  template <bool IsLong = false, class Line, class Visit>
  FUSEDOPS_DEVICE void each_line(const cell<Line, 1>& values, Visit visit) const {
    visit(own, values.line[0]);
  }
};

/// A computed line as a cell must hold it: with zeros for the elements that do not exist.
template <class Site>
FUSEDOPS_DEVICE pack<float, Site::size> computed_pack(const Site& at, floats<Site::size> values) {
  if (at.count < Site::size) fill_from(values, Site::aligned ? 0 : at.count, 0);
  return to_pack<float>(values);
}

/// Gives a cell to any output. The whole wave must call it, and for an output that needs tiles the whole block.
template <class Output, class Place, class Cell>
FUSEDOPS_DEVICE void store_cell(const Output& output, const Place& place, const Cell& values) {
  if constexpr (needs_of<Output>().any(output_needs::cells)) {
    output.store_cell(place, values);
  } else {
    place.template each_line<needs_of<Output>().any(output_needs::long_cast)>(
        values, [&](const auto& at, const auto& line) { output.store(at, to_floats(line)); });
  }
}

/// For a second pass over a cell. The compiler would keep the first one's unpacked floats, in twice the registers.
template <class T, int Size, int Lines>
FUSEDOPS_DEVICE cell<pack<T, Size>, Lines> unmerged(cell<pack<T, Size>, Lines> values) {
  if constexpr (sizeof(T) < 4 && Lines > 2) {
    FUSEDOPS_UNROLL
    for (auto& line : values.line) {
      FUSEDOPS_UNROLL
      for (auto& word : line.word) word = kept(word);
    }
  }
  return values;
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
