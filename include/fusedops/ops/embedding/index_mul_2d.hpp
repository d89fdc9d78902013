// Multiplies each row of a matrix by a row that it looks up in a table. The gradients have their own header, because
// they bring in the vendor's sort.
#pragma once

#include "../support.hpp"
#include "detail/gather.hpp"
#include "detail/product_lookups.hpp"

FUSEDOPS_BEGIN_NAMESPACE

/// y[i] = table[indices[i]] * x[i]
///
/// table    [tokens, cols]
/// x        [rows, cols]
/// indices  [rows] of int32, int64 or uint8. One outside [0, tokens) sets `fault::index_out_of_range`, and gives a row
///          of NaN.
/// y        [rows, cols]: a matrix, which may be exactly `x`, or an output of your own
///
/// Fails, and writes nothing, on mismatched shapes, null or foreign pointers, or other overlap.
template <class Width = any_width, class Arch, class Table, class X, class Index, class Y>
FUSEDOPS_HIDDEN status index_mul_2d(const basic_context<Arch>& ctx, matrix_view<Table> table, matrix_view<X> x,
                                    vector_view<Index> indices, const Y& y) {
  if constexpr (detail::require_support<op::index_mul_2d, Arch, Table, X, detail::written_t<Y>>() &&
                detail::require_index<Index>() && detail::require_unscaled<Y>()) {
    using lookup = detail::row_product<std::remove_const_t<Table>, std::remove_const_t<X>, detail::output_t<Y>>;
    const auto output = detail::as_output(y);
    detail::call op(ctx, "index_mul_2d", lookup::pack_size);
    detail::declare_factors(op, table, x, indices);
    op.same_shape("y", output.shape(), "x", detail::shape_of(x));
    output.declare(op, "y");
    detail::launch_gather<Width>(op, detail::shape_of(x), indices.data, lookup{table, x, output});
    return op.result();
  } else {
    return {};
  }
}

FUSEDOPS_END_NAMESPACE
