// Looks up rows of a table. The backward pass has its own header, because it brings in the vendor's sort.
#pragma once

#include "../support.hpp"
#include "detail/embedding_lookups.hpp"
#include "detail/gather.hpp"

FUSEDOPS_BEGIN_NAMESPACE

/// y[i] = weight[indices[i]]
///
/// indices  [rows] of int32, int64 or uint8. One outside [0, tokens) sets `fault::index_out_of_range`, and gives a row
///          of NaN.
/// weight   [tokens, cols]
/// y        [rows, cols]: a matrix, or an output of your own
///
/// Fails, and writes nothing, on mismatched shapes, null or foreign pointers, or any overlap with `y`.
template <class Width = any_width, class Arch, class Index, class Weight, class Y>
FUSEDOPS_HIDDEN status embedding(const basic_context<Arch>& ctx, vector_view<Index> indices, matrix_view<Weight> weight,
                                 const Y& y) {
  if constexpr (detail::require_support<op::embedding, Arch, Weight, detail::written_t<Y>>() &&
                detail::require_index<Index>() && detail::require_unscaled<Y>()) {
    using lookup = detail::copied_rows<std::remove_const_t<Weight>, detail::output_t<Y>>;
    const auto output = detail::as_output(y);
    const extents shape = output.shape();
    detail::call op(ctx, "embedding", lookup::pack_size);
    op.reads_elements("indices", indices);
    detail::operand_access::gathers(op, "weight", weight);
    output.declare(op, "y");
    op.same_length("indices", indices.size, "y", shape.rows, "rows");
    op.require(weight.cols == shape.cols, "weight has %lld columns, y has %lld", weight.cols, shape.cols);
    detail::launch_gather<Width>(op, shape, indices.data, lookup{weight, output});
    return op.result();
  } else {
    return {};
  }
}

FUSEDOPS_END_NAMESPACE

#if defined(FUSEDOPS_PRECOMPILED)
#include <fusedops/precompiled/embedding.hpp>
#endif
