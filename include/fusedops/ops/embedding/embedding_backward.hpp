// The gradient of `embedding`: reproducible, without atomics.
#pragma once

#include "../support.hpp"
#include "detail/scatter.hpp"

FUSEDOPS_BEGIN_NAMESPACE

struct embedding_backward_options {
  index_t padding_idx = -1;  ///< if not -1, this token gets no gradient
  bool accumulate = false;   ///< add to dweight instead of overwriting it
};

/// dweight[v] = the sum of dy[i] over all i with indices[i] = v; zero for a token that does not occur.
///
/// dy       [rows, cols]
/// indices  [rows] of int32, int64 or uint8. One outside [0, tokens) sets `fault::index_out_of_range` and is left out.
/// dweight  [tokens, cols]
///
/// Fails, and writes nothing, on mismatched shapes, null or foreign pointers, any overlap with `dweight`, a
/// `padding_idx` that is no token, a short workspace, or about 2^31 rows or tokens and more.
template <class Width = any_width, class Arch, class T, class Index, class Gradient>
FUSEDOPS_HIDDEN status embedding_backward(const basic_context<Arch>& ctx, matrix_view<T> dy, vector_view<Index> indices,
                                          matrix_view<Gradient> dweight,
                                          const embedding_backward_options& options = {}) {
  if constexpr (detail::require_support<op::embedding, Arch, T, Gradient>() && detail::require_index<Index>()) {
    detail::call op(ctx, "embedding_backward", detail::pack_size_for<T>());
    detail::operand_access::gathers(op, "dy", dy);
    op.same_length("indices", indices.size, "dy", dy.rows, "rows");
    op.reads_elements("indices", indices);
    op.require(dweight.cols == dy.cols, "dweight has %lld columns, dy has %lld", dweight.cols, dy.cols);
    op.writes("dweight", dweight);
    op.require(options.padding_idx >= -1 && options.padding_idx < dweight.rows,
               "padding_idx is %lld, dweight has %lld rows", options.padding_idx, dweight.rows);
    const detail::summed_rows<std::remove_const_t<T>, detail::pack_size_for<T>()> lookup{dy};
    detail::launch_scatter<Width>(op, "dy", dy.rows, indices.data, lookup, "dweight", dweight, options.padding_idx,
                                  options.accumulate);
    return op.result();
  } else {
    return {};
  }
}

/// Takes the arguments of `embedding_backward`, and looks only at their shapes and types.
template <class Arch, class T, class Index, class Gradient>
FUSEDOPS_HIDDEN std::size_t embedding_backward_workspace_bytes(const basic_context<Arch>& ctx, matrix_view<T> dy,
                                                               vector_view<Index> /*indices*/,
                                                               matrix_view<Gradient> dweight,
                                                               const embedding_backward_options& /*options*/ = {}) {
  return detail::scatter_workspace_bytes(ctx.stream(), detail::shape_of(dy), dweight.rows, detail::pack_size_for<T>());
}

FUSEDOPS_END_NAMESPACE

#if defined(FUSEDOPS_PRECOMPILED)
#include <fusedops/precompiled/embedding_backward.hpp>
#endif
