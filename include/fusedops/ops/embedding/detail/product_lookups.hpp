// index_mul_2d and its two gradients as lookups, which gather.hpp describes. With v = indices[i]:
//
//   forward          y[i] = table[v] x[i]
//   backward         dx[i] = table[v] dy[i]                      dtable[v] += dy[i] x[i]
//   double backward  dx[i] = ddtable[v] dy[i]                    dtable[v] += dy[i] ddx[i]
//                    ddy[i] = ddtable[v] x[i] + table[v] ddx[i]
//
// An output that is left out is `none_t`, and the compiler drops the loads that only it needs.
#pragma once

#include "../../../arch/call.hpp"
#include "../../../device/inputs_outputs.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

template <class A, class B, int Size>
FUSEDOPS_DEVICE floats<Size> times_each(const pack<A, Size>& a, const pack<B, Size>& b) {
  floats<Size> values = to_floats(a);
  const floats<Size> factors = to_floats(b);
  FUSEDOPS_UNROLL
  for (int i = 0; i < Size; ++i) values[i] *= factors[i];
  return values;
}

template <class Output>
inline constexpr bool is_wanted = !std::is_same_v<Output, none_t>;

template <class Table, class X, class Output>
struct row_product {
  static constexpr int pack_size = pack_size_for<Table, X>();
  static constexpr int lines = 2;
  matrix_view<const Table> table;
  matrix_view<const X> x;
  Output y;

  template <class Site>
  FUSEDOPS_DEVICE pack<Table, pack_size> load_token(const Site& at) const {
    return load_pack(table, at);
  }
  template <class Site>
  FUSEDOPS_DEVICE pack<X, pack_size> load_position(const Site& at) const {
    return load_pack(x, at);
  }
  template <class Put>
  FUSEDOPS_DEVICE void write(const pack<Table, pack_size>& token, const pack<X, pack_size>& position, Put put) const {
    put(y, to_pack<float>(times_each(token, position)));
  }
};

template <class DY, class Table, class X, class DX>
struct row_product_gradient {
  static constexpr int pack_size = pack_size_for<DY, Table, X>();
  static constexpr int lines = 2;
  static constexpr int position_packs = 2;
  static constexpr bool writes_positions = is_wanted<DX>;
  matrix_view<const DY> dy;
  matrix_view<const Table> table;
  matrix_view<const X> x;
  DX dx;

  struct position {
    pack<DY, pack_size> dy;
    pack<X, pack_size> x;
  };

  template <class Site>
  FUSEDOPS_DEVICE pack<Table, pack_size> load_token(const Site& at) const {
    return load_pack(table, at);
  }
  template <class Site>
  FUSEDOPS_DEVICE position load_position(const Site& at) const {
    return {load_pack(dy, at), load_pack(x, at)};
  }
  FUSEDOPS_DEVICE floats<pack_size> term(const position& own) const { return times_each(own.dy, own.x); }

  template <class Put>
  FUSEDOPS_DEVICE void write(const pack<Table, pack_size>& token, const position& own, Put put) const {
    put(dx, to_pack<float>(times_each(token, own.dy)));
  }
};

template <class DDTable, class DDX, class DY, class Table, class X, class DDY, class DX>
struct row_product_second_gradient {
  static constexpr int pack_size = pack_size_for<DDTable, DDX, DY, Table, X>();
  static constexpr int lines = 2;
  static constexpr int position_packs = is_wanted<DDY> ? 3 : 2;
  static constexpr bool writes_positions = is_wanted<DDY> || is_wanted<DX>;
  matrix_view<const DDTable> ddtable;
  matrix_view<const DDX> ddx;
  matrix_view<const DY> dy;
  matrix_view<const Table> table;
  matrix_view<const X> x;
  DDY ddy;
  DX dx;

  struct token {
    pack<DDTable, pack_size> ddtable;
    pack<Table, pack_size> table;
  };
  struct position {
    pack<DDX, pack_size> ddx;
    pack<DY, pack_size> dy;
    pack<X, pack_size> x;
  };

  template <class Site>
  FUSEDOPS_DEVICE token load_token(const Site& at) const {
    return {load_pack(ddtable, at), load_pack(table, at)};
  }
  template <class Site>
  FUSEDOPS_DEVICE position load_position(const Site& at) const {
    return {load_pack(ddx, at), load_pack(dy, at), load_pack(x, at)};
  }
  FUSEDOPS_DEVICE floats<pack_size> term(const position& own) const { return times_each(own.dy, own.ddx); }

  template <class Put>
  FUSEDOPS_DEVICE void write(const token& shared, const position& own, Put put) const {
    if constexpr (is_wanted<DDY>) {
      floats<pack_size> sum = times_each(shared.ddtable, own.x);
      const floats<pack_size> rows = to_floats(shared.table);
      const floats<pack_size> factors = to_floats(own.ddx);
      // Spelled out, so that every kernel rounds the same one of the two products.
      FUSEDOPS_UNROLL
      for (int i = 0; i < pack_size; ++i) sum[i] = multiply_add(rows[i], factors[i], sum[i]);
      put(ddy, to_pack<float>(sum));
    }
    if constexpr (is_wanted<DX>) put(dx, to_pack<float>(times_each(shared.ddtable, own.dy)));
  }
};

/// What every call of the family declares.
template <class Table, class X, class Index>
void declare_factors(call_checks& op, matrix_view<Table> table, matrix_view<X> x, vector_view<Index> indices) {
  operand_access::gathers(op, "table", table);
  op.reads("x", x);
  op.reads_elements("indices", indices);
  op.same_length("indices", indices.size, "x", x.rows, "rows");
  op.require(table.cols == x.cols, "table has %lld columns, x has %lld", table.cols, x.cols);
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
