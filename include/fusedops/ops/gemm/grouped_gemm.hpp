// A product for each group of rows, with the groups' sizes on the device. docs/gemm.md says what a factor can be.
//
// `group_sizes` is [G] of int32 or int64. A negative size counts as 0 and a group ends at row T at the latest; both set
// `fault::group_size_out_of_range`. The calls fail, and write nothing, on mismatched shapes, null or foreign pointers,
// any overlap with the output, or a short workspace. Each `_workspace_bytes` looks only at G.
#pragma once

#include "detail/calls.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

template <class Arch, class Product, class Size>
status run_grouped(const basic_context<Arch>& ctx, const char* name, const Product& product, grouping axis,
                   vector_view<Size> group_sizes) {
  constexpr bool are_sizes = is_one_of<Size, int, long, long long>;
  static_assert(are_sizes, "fusedops: group_sizes must be std::int32_t or std::int64_t");
  call op(ctx, name, 1);
  if constexpr (are_sizes && Product::template require<Arch>()) product.run_grouped(op, axis, as_const(group_sizes));
  return op.result();
}

inline std::size_t group_table_bytes(index_t groups) {
  workspace_claims claims;
  claim_group_table(claims, groups);
  return claims.needed();
}

}  // namespace detail

/// c[rows of g] = alpha * a[rows of g] b[g]. Rows after the last group are written only with `zero_unused_rows`.
///
/// a  [T, K], not transposed
/// b  G matrices [K, N], as [G * K, N] or [K, G * N]. For weights [G * N, K] that is `transposed(weights)`.
/// c  [T, N]: a matrix, or `activated` of one
template <class Arch, class A, class B, class Size, class C>
FUSEDOPS_HIDDEN status grouped_gemm(const basic_context<Arch>& ctx, const A& a, const B& b,
                                    vector_view<Size> group_sizes, const C& c, const gemm_options& options = {}) {
  const auto rows = detail::summed_across("a", a);
  static_assert(decltype(rows)::along_depth || decltype(rows)::is_quantized,
                "fusedops: in grouped_gemm, a cannot be transposed. For groups along the sum, call "
                "grouped_gemm_weight_grad");
  return detail::run_grouped(ctx, "grouped_gemm",
                             detail::bind_product(rows, detail::summed_down("b", b), "c", c, options),
                             detail::grouping::rows, group_sizes);
}

template <class Arch, class A, class B, class Size, class C>
FUSEDOPS_HIDDEN std::size_t grouped_gemm_workspace_bytes(const basic_context<Arch>& /*ctx*/, const A& /*a*/,
                                                         const B& /*b*/, vector_view<Size> group_sizes, const C& /*c*/,
                                                         const gemm_options& /*options*/ = {}) {
  return detail::group_table_bytes(group_sizes.size);
}

/// dweight[g] = alpha * transpose(dy[rows of g]) x[rows of g]. With `accumulate`, an empty group's matrix is
/// left alone.
///
/// dy       [T, N]
/// x        [T, K]
/// dweight  [G * N, K]
template <class Arch, class DY, class X, class Size, class T>
FUSEDOPS_HIDDEN status grouped_gemm_weight_grad(const basic_context<Arch>& ctx, const DY& dy, const X& x,
                                                vector_view<Size> group_sizes, matrix_view<T> dweight,
                                                const gemm_options& options = {}) {
  const auto rows = detail::summed_down("dy", dy);
  const auto cols = detail::summed_down("x", x);
  static_assert(decltype(rows)::is_quantized || decltype(cols)::is_quantized ||
                    !(decltype(rows)::along_depth || decltype(cols)::along_depth),
                "fusedops: in grouped_gemm_weight_grad, factors of 16 bits cannot be transposed");
  return detail::run_grouped(ctx, "grouped_gemm_weight_grad",
                             detail::bind_product(rows, cols, "dweight", dweight, options), detail::grouping::depth,
                             group_sizes);
}

template <class Arch, class DY, class X, class Size, class T>
FUSEDOPS_HIDDEN std::size_t grouped_gemm_weight_grad_workspace_bytes(const basic_context<Arch>& /*ctx*/,
                                                                     const DY& /*dy*/, const X& /*x*/,
                                                                     vector_view<Size> group_sizes,
                                                                     matrix_view<T> /*dweight*/,
                                                                     const gemm_options& /*options*/ = {}) {
  return detail::group_table_bytes(group_sizes.size);
}

FUSEDOPS_END_NAMESPACE

#if defined(FUSEDOPS_PRECOMPILED)
#include <fusedops/precompiled/grouped_gemm.hpp>
#endif
