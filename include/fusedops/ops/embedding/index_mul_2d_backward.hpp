// The first and second gradients of `index_mul_2d`: reproducible, without atomics, and from one read of each matrix.
//
// In both calls:
//   table, ddtable, dtable   [tokens, cols]
//   all other matrices       [rows, cols]. An output may be exactly one of these inputs.
//   indices                  [rows] of int32, int64 or uint8. One outside [0, tokens) sets `fault::index_out_of_range`,
//                            gives rows of NaN, and is left out of `dtable`.
//
// Each output may be `none`. Only `dtable` needs the sort and the workspace. The calls fail, and write nothing, on
// mismatched shapes, null or foreign pointers, other overlap, a short workspace, or a `dtable` with about 2^31 rows or
// tokens and more. Each `_workspace_bytes` takes its op's arguments, and looks only at shapes and types.
#pragma once

#include "detail/product_gradients.hpp"

FUSEDOPS_BEGIN_NAMESPACE

struct index_mul_2d_backward_options {
  bool accumulate = false;  ///< add to dtable instead of overwriting it
};

/// dx[i] = table[indices[i]] * dy[i]
/// dtable[v] = the sum of dy[i] * x[i] over all i with indices[i] = v; zero for a token that does not occur.
template <class Width = any_width, class Arch, class DY, class Table, class X, class Index, class DTable, class DX>
FUSEDOPS_HIDDEN status index_mul_2d_backward(const basic_context<Arch>& ctx, matrix_view<DY> dy,
                                             matrix_view<Table> table, matrix_view<X> x, vector_view<Index> indices,
                                             DTable dtable, DX dx, const index_mul_2d_backward_options& options = {}) {
  if constexpr (detail::require_support<op::index_mul_2d, Arch, DY, Table, X>() && detail::require_index<Index>() &&
                detail::require_gradients<Arch, DTable, DX>()) {
    const detail::row_product_gradient<std::remove_const_t<DY>, std::remove_const_t<Table>, std::remove_const_t<X>,
                                       detail::output_t<DX>>
        lookup{dy, table, x, detail::as_output(dx)};
    detail::call op(ctx, "index_mul_2d_backward", lookup.pack_size);
    detail::declare_factors(op, table, x, indices);
    detail::declare_like_x(op, "dy", dy, detail::shape_of(x));
    detail::declare_gradient(op, "dx", lookup.dx, detail::shape_of(x));
    detail::launch_product_gradients<Width>(op, indices.data, lookup, dtable, options.accumulate);
    return op.result();
  } else {
    return {};
  }
}

template <class Arch, class DY, class Table, class X, class Index, class DTable, class DX>
FUSEDOPS_HIDDEN std::size_t index_mul_2d_backward_workspace_bytes(
    const basic_context<Arch>& ctx, matrix_view<DY> /*dy*/, matrix_view<Table> table, matrix_view<X> x,
    vector_view<Index> /*indices*/, DTable /*dtable*/, DX /*dx*/,
    const index_mul_2d_backward_options& /*options*/ = {}) {
  return detail::product_gradients_bytes<DTable>(ctx.stream(), detail::shape_of(x), table.rows,
                                                 detail::pack_size_for<DY, Table, X>());
}

/// The gradients of `index_mul_2d_backward`'s three inputs, where `ddtable` and `ddx` are those of its two outputs:
///
/// ddy[i] = ddtable[indices[i]] * x[i] + table[indices[i]] * ddx[i]
/// dx[i] = ddtable[indices[i]] * dy[i]
/// dtable[v] = the sum of dy[i] * ddx[i] over all i with indices[i] = v
template <class Width = any_width, class Arch, class DDTable, class DDX, class DY, class Table, class X, class Index,
          class DDY, class DTable, class DX>
FUSEDOPS_HIDDEN status index_mul_2d_double_backward(const basic_context<Arch>& ctx, matrix_view<DDTable> ddtable,
                                                    matrix_view<DDX> ddx, matrix_view<DY> dy, matrix_view<Table> table,
                                                    matrix_view<X> x, vector_view<Index> indices, DDY ddy,
                                                    DTable dtable, DX dx,
                                                    const index_mul_2d_backward_options& options = {}) {
  if constexpr (detail::require_support<op::index_mul_2d, Arch, DDTable, DDX, DY, Table, X>() &&
                detail::require_index<Index>() && detail::require_gradients<Arch, DDY, DTable, DX>()) {
    const detail::row_product_second_gradient<std::remove_const_t<DDTable>, std::remove_const_t<DDX>,
                                              std::remove_const_t<DY>, std::remove_const_t<Table>,
                                              std::remove_const_t<X>, detail::output_t<DDY>, detail::output_t<DX>>
        lookup{ddtable, ddx, dy, table, x, detail::as_output(ddy), detail::as_output(dx)};
    detail::call op(ctx, "index_mul_2d_double_backward", lookup.pack_size);
    detail::declare_factors(op, table, x, indices);
    op.same_shape("ddtable", detail::shape_of(ddtable), "table", detail::shape_of(table));
    detail::operand_access::gathers(op, "ddtable", ddtable);
    detail::declare_like_x(op, "ddx", ddx, detail::shape_of(x));
    detail::declare_like_x(op, "dy", dy, detail::shape_of(x));
    detail::declare_gradient(op, "ddy", lookup.ddy, detail::shape_of(x));
    detail::declare_gradient(op, "dx", lookup.dx, detail::shape_of(x));
    detail::launch_product_gradients<Width>(op, indices.data, lookup, dtable, options.accumulate);
    return op.result();
  } else {
    return {};
  }
}

template <class Arch, class DDTable, class DDX, class DY, class Table, class X, class Index, class DDY, class DTable,
          class DX>
FUSEDOPS_HIDDEN std::size_t index_mul_2d_double_backward_workspace_bytes(
    const basic_context<Arch>& ctx, matrix_view<DDTable> /*ddtable*/, matrix_view<DDX> /*ddx*/, matrix_view<DY> /*dy*/,
    matrix_view<Table> table, matrix_view<X> x, vector_view<Index> /*indices*/, DDY /*ddy*/, DTable /*dtable*/,
    DX /*dx*/, const index_mul_2d_backward_options& /*options*/ = {}) {
  return detail::product_gradients_bytes<DTable>(ctx.stream(), detail::shape_of(x), table.rows,
                                                 detail::pack_size_for<DDTable, DDX, DY, Table, X>());
}

FUSEDOPS_END_NAMESPACE
