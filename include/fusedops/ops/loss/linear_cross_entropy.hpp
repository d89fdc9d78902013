// Cross entropy of the logits x transpose(weight), of which only a chunk of rows is held at a time.
//
// In both calls:
//   x        [T, H] of bf16 or f16
//   weight   [V, H] of the same dtype, to which the logits are rounded too
//   labels   [T], and `loss`, as in cross_entropy.hpp
//
// They fail, and write nothing, on mismatched shapes, null or foreign pointers, any overlap with an output, options out
// of range, or a short workspace. Each `_workspace_bytes` takes its op's arguments, and looks only at shapes, types and
// options.
#pragma once

#include "detail/linear_cross_entropy_call.hpp"
#include "options.hpp"

FUSEDOPS_BEGIN_NAMESPACE

/// The loss alone.
template <class Arch, class X, class Weight, class Label>
FUSEDOPS_HIDDEN status linear_cross_entropy(const basic_context<Arch>& ctx, matrix_view<X> x,
                                            matrix_view<Weight> weight, vector_view<Label> labels,
                                            vector_view<float> loss, const linear_cross_entropy_options& options = {}) {
  return detail::run_linear_cross_entropy(ctx, "linear_cross_entropy", x, weight, detail::as_const(labels), loss, none,
                                          none, options);
}

template <class Arch, class X, class Weight, class Label>
FUSEDOPS_HIDDEN std::size_t linear_cross_entropy_workspace_bytes(const basic_context<Arch>& /*ctx*/, matrix_view<X> x,
                                                                 matrix_view<Weight> weight,
                                                                 vector_view<Label> /*labels*/,
                                                                 vector_view<float> /*loss*/,
                                                                 const linear_cross_entropy_options& options = {}) {
  return detail::linear_cross_entropy_plan<X, none_t, none_t>(x.rows, detail::shape_of(weight), options)
      .workspace.bytes();
}

/// The loss, and its gradients times `grad_scale`.
///
/// dx       [T, H] of float, f16 or bf16, or `none`
/// dweight  [V, H] likewise. One of 16 bits is added up in V x H floats of the workspace, and rounded once.
template <class Arch, class X, class Weight, class Label, class DX, class DWeight>
FUSEDOPS_HIDDEN status linear_cross_entropy_with_grad(const basic_context<Arch>& ctx, matrix_view<X> x,
                                                      matrix_view<Weight> weight, vector_view<Label> labels,
                                                      vector_view<float> loss, const DX& dx, const DWeight& dweight,
                                                      const linear_cross_entropy_options& options = {}) {
  return detail::run_linear_cross_entropy(ctx, "linear_cross_entropy_with_grad", x, weight, detail::as_const(labels),
                                          loss, dx, dweight, options);
}

template <class Arch, class X, class Weight, class Label, class DX, class DWeight>
FUSEDOPS_HIDDEN std::size_t linear_cross_entropy_with_grad_workspace_bytes(
    const basic_context<Arch>& /*ctx*/, matrix_view<X> x, matrix_view<Weight> weight, vector_view<Label> /*labels*/,
    vector_view<float> /*loss*/, const DX& /*dx*/, const DWeight& /*dweight*/,
    const linear_cross_entropy_options& options = {}) {
  return detail::linear_cross_entropy_plan<X, DX, DWeight>(x.rows, detail::shape_of(weight), options).workspace.bytes();
}

FUSEDOPS_END_NAMESPACE

#if defined(FUSEDOPS_PRECOMPILED)
#include <fusedops/precompiled/linear_cross_entropy.hpp>
#endif
