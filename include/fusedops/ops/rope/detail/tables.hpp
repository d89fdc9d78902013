// Reads a rotation from each kind of table.
#pragma once

#include "../../../device/head_packs.hpp"
#include "../../../device/math.hpp"
#include "../arguments.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

struct rotation {
  float cos, sin;
};

/// Within 2^-23 + |angle| 2^-52. The vendors' sincosf needs scratch memory for large angles, and --use_fast_math swaps
/// it for one that is wrong there. So whole turns come off in double, which is cheap when done once for all heads.
FUSEDOPS_DEVICE rotation rotation_by(float angle) {
  const double turns = static_cast<double>(angle) * 0.15915494309189535;
  const double quarters = 4 * (turns - rint(turns));
  const double nearest = rint(quarters);
  const auto x = static_cast<float>((quarters - nearest) * 1.5707963267948966);
  const float square = x * x;
  // Taylor series, for |x| <= pi / 4.
  float odd = multiply_add(square, 1.0F / 362880, -1.0F / 5040);
  odd = multiply_add(multiply_add(odd, square, 1.0F / 120), square, -1.0F / 6);
  float even = multiply_add(square, -1.0F / 3628800, 1.0F / 40320);
  even = multiply_add(multiply_add(multiply_add(even, square, -1.0F / 720), square, 1.0F / 24), square, -0.5F);
  const float sine = multiply_add(odd * square, x, x);
  const float cosine = multiply_add(even, square, 1);
  const auto quadrant = static_cast<float>(nearest);  // from -2 to 2
  if (quadrant == 1 || quadrant == -1) return {-quadrant * sine, quadrant * cosine};
  return quadrant == 0 ? rotation{cosine, sine} : rotation{-cosine, -sine};
}

/// `sections` runs of channels are rotated, each by `shape(table).cols` pairs. `read` needs a position inside the
/// shape.
template <class Table>
struct table_rules {
  using element = void;  // no table
};

template <>
struct table_rules<rope_angle_table> {
  using element = float;
  static constexpr int sections = 1;

  static extents shape(const rope_angle_table& table) { return {table.angles.rows, table.angles.cols}; }

  static void declare(call_checks& op, const rope_angle_table& table) {
    operand_access::indexes(op, "angles", table.angles);
  }

  template <int Count>
  FUSEDOPS_DEVICE static void read(const rope_angle_table& table, index_t position, int /*section*/, int pair,
                                   rotation (&found)[Count]) {
    const float* angles = table.angles.data + position * table.angles.stride + pair;
    FUSEDOPS_UNROLL
    for (int i = 0; i < Count; ++i) found[i] = rotation_by(angles[i]);
  }
};

template <class T>
struct table_rules<rope_cos_sin_table<T>> {
  using element = T;
  static constexpr int sections = 1;

  static extents shape(const rope_cos_sin_table<T>& table) { return {table.cos.rows, table.cos.cols}; }

  static void declare(call_checks& op, const rope_cos_sin_table<T>& table) {
    operand_access::indexes(op, "cos", table.cos);
    operand_access::indexes(op, "sin", table.sin);
    op.same_shape("sin", extents{table.sin.rows, table.sin.cols}, "cos", shape(table));
  }

  template <int Count>
  FUSEDOPS_DEVICE static void read(const rope_cos_sin_table<T>& table, index_t position, int /*section*/, int pair,
                                   rotation (&found)[Count]) {
    const T* cos = table.cos.data + position * table.cos.stride + pair;
    const T* sin = table.sin.data + position * table.sin.stride + pair;
    FUSEDOPS_UNROLL
    for (int i = 0; i < Count; ++i)
      found[i] = {head_pack<T, 1>::load(cos + i).values()[0], head_pack<T, 1>::load(sin + i).values()[0]};
  }
};

template <class Table>
struct table_rules<rope_2d_table<Table>> {
  using axis = table_rules<Table>;
  using element = typename axis::element;
  static constexpr int sections = 2;

  /// The positions are those of the tallest image that the row table covers.
  static extents shape(const rope_2d_table<Table>& table) {
    const extents by_row = axis::shape(table.by_row);
    return {smaller(by_row.rows, INT64_MAX / table.width) * table.width, by_row.cols};
  }

  static void declare(call_checks& op, const rope_2d_table<Table>& table) {
    static_assert(axis::sections == 1, "fusedops: rope_2d takes two tables from rope_angles or rope_cos_sin");
    axis::declare(op, table.by_row);
    axis::declare(op, table.by_column);
    const extents by_column = axis::shape(table.by_column);
    op.require(axis::shape(table.by_row).cols == by_column.cols,
               "the row table has %lld columns, the column table %lld", axis::shape(table.by_row).cols, by_column.cols);
    op.require(table.width >= 1 && table.width <= by_column.rows,
               "width is %lld, it must be from 1 to the column table's %lld positions", table.width, by_column.rows);
  }

  template <int Count>
  FUSEDOPS_DEVICE static void read(const rope_2d_table<Table>& table, index_t position, int section, int pair,
                                   rotation (&found)[Count]) {
    const index_t row = position / table.width;
    if (section == 0) {
      axis::read(table.by_row, row, 0, pair, found);
    } else {
      axis::read(table.by_column, position - row * table.width, 0, pair, found);
    }
  }
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
