// Chooses each token's experts and their weights, with an auxiliary loss that balances the experts.
//
// In both passes:
//   logits   [tokens, experts], with at most 2048 experts
//   experts  [tokens, k] of int32 or int64
//
// They fail, and write nothing, on mismatched shapes, null or foreign pointers, overlap with an output, options out of
// range, or a short workspace.
#pragma once

#include "detail/router_calls.hpp"

FUSEDOPS_BEGIN_NAMESPACE

/// Writes k distinct experts for each token, best first, and their `weights` [tokens, k]. Ties go to the lower index,
/// and NaN ranks above everything.
template <class Arch, class T, class Index>
FUSEDOPS_HIDDEN status moe_router(const basic_context<Arch>& ctx, matrix_view<T> logits, matrix_view<Index> experts,
                                  matrix_view<float> weights, const moe_router_options& options = {}) {
  if constexpr (detail::require_support<op::moe_router, Arch, T>() && detail::require_signed_indices<Index>()) {
    return detail::run_router(ctx, matrix_view<const T>(logits), experts, weights, options);
  } else {
    return {};
  }
}

/// Takes the arguments of `moe_router`, and looks only at their shapes and options.
template <class Arch, class T, class Index>
FUSEDOPS_HIDDEN std::size_t moe_router_workspace_bytes(const basic_context<Arch>& ctx, matrix_view<T> logits,
                                                       matrix_view<Index> experts, matrix_view<float> /*weights*/,
                                                       const moe_router_options& options = {}) {
  return detail::router_plan(detail::facts_of(ctx), detail::shape_of(logits), experts.cols, options).workspace.bytes();
}

/// The gradient through the weights and the auxiliary loss. `experts` and `options` are those of forward. A choice of
/// -1 is left out. So is any other that is no expert, which also sets `fault::index_out_of_range`.
///
/// dweights  [tokens, k]
/// dlogits   [tokens, experts], which may be exactly `logits`
template <class Arch, class T, class Index, class Gradient>
FUSEDOPS_HIDDEN status moe_router_backward(const basic_context<Arch>& ctx, matrix_view<const float> dweights,
                                           matrix_view<T> logits, matrix_view<Index> experts,
                                           matrix_view<Gradient> dlogits, const moe_router_options& options = {}) {
  if constexpr (detail::require_support<op::moe_router, Arch, T, Gradient>() &&
                detail::require_signed_indices<Index>()) {
    return detail::run_router_backward(ctx, dweights, matrix_view<const T>(logits), matrix_view<const Index>(experts),
                                       dlogits, options);
  } else {
    return {};
  }
}

FUSEDOPS_END_NAMESPACE
