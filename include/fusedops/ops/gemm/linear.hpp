// A dense layer. docs/gemm.md says what a factor can be.
//
// Both calls fail, and write nothing, on mismatched shapes, null or foreign pointers, or any overlap with an output.
#pragma once

#include "detail/linear_backward_call.hpp"

FUSEDOPS_BEGIN_NAMESPACE

/// y = alpha * x transpose(weight) + bias
///
/// x       [M, K]
/// weight  [N, K]
/// bias    [N], or `none`
/// y       [M, N]: a matrix, or `activated` of one
template <class Arch, class X, class Weight, class Bias, class Y>
FUSEDOPS_HIDDEN status linear(const basic_context<Arch>& ctx, const X& x, const Weight& weight, const Bias& bias,
                              const Y& y, const gemm_options& options = {}) {
  return detail::run_dense(ctx, "linear",
                           detail::bind_product(detail::summed_across("x", x), detail::summed_across("weight", weight),
                                                "y", y, options, bias));
}

/// dx = dy weight, dweight = transpose(dy) x, and dbias = the sums down the columns of dy. Each may be `none`.
/// It needs a workspace for `dbias`, and for a `dweight` that is small beside its number of rows.
template <class Arch, class DY, class X, class Weight, class DX, class DWeight, class DBias>
FUSEDOPS_HIDDEN status linear_backward(const basic_context<Arch>& ctx, const DY& dy, const X& x, const Weight& weight,
                                       const DX& dx, const DWeight& dweight, const DBias& dbias,
                                       const linear_backward_options& options = {}) {
  return detail::bind_linear_backward(dy, x, weight, dx, dweight, dbias, options).run(ctx);
}

/// Takes the arguments of `linear_backward`, and looks only at their shapes and types.
template <class Arch, class DY, class X, class Weight, class DX, class DWeight, class DBias>
FUSEDOPS_HIDDEN std::size_t linear_backward_workspace_bytes(const basic_context<Arch>& ctx, const DY& dy, const X& x,
                                                            const Weight& weight, const DX& dx, const DWeight& dweight,
                                                            const DBias& dbias,
                                                            const linear_backward_options& options = {}) {
  return detail::bind_linear_backward(dy, x, weight, dx, dweight, dbias, options)
      .workspace_bytes(detail::facts_of(ctx));
}

FUSEDOPS_END_NAMESPACE

#if defined(FUSEDOPS_PRECOMPILED)
#include <fusedops/precompiled/linear.hpp>
#endif
