// The product of two matrices. docs/gemm.md says what a factor can be.
#pragma once

#include "detail/calls.hpp"

FUSEDOPS_BEGIN_NAMESPACE

/// c = alpha * a b
///
/// a  [M, K]: a matrix of f16 or bf16, a quantized tensor, or `transposed` or `both` of those
/// b  [K, N]: likewise
/// c  [M, N]: a matrix, or `activated` of one
///
/// Fails, and writes nothing, on mismatched shapes, null or foreign pointers, or any overlap with `c`.
template <class Arch, class A, class B, class C>
FUSEDOPS_HIDDEN status gemm(const basic_context<Arch>& ctx, const A& a, const B& b, const C& c,
                            const gemm_options& options = {}) {
  return detail::run_dense(
      ctx, "gemm", detail::bind_product(detail::summed_across("a", a), detail::summed_down("b", b), "c", c, options));
}

FUSEDOPS_END_NAMESPACE

#if defined(FUSEDOPS_PRECOMPILED)
#include <fusedops/precompiled/gemm.hpp>
#endif
