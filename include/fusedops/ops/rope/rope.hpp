// Rotary position embedding.
#pragma once

#include "detail/call.hpp"

FUSEDOPS_BEGIN_NAMESPACE

/// Rotates each pair of channels of each head, by the table's entry for the pair and the token's position.
///
/// x, y   [batch, tokens, heads, size]. `y` may be exactly `x`.
/// table  from `rope_angles`, `rope_cos_sin` or `rope_2d`. With [positions, R/2] entries it rotates the first R
///        channels, and the others are copied.
///
/// A position outside the table sets `fault::index_out_of_range`, and bad starts set `fault::sequence_out_of_range`.
/// The rotated channels of such a token are NaN.
///
/// Fails, and writes nothing, on mismatched shapes, null or foreign pointers, any other overlap with `y`, or plain
/// positions that run past the table.
template <class Arch, class X, class Table, class Y>
FUSEDOPS_HIDDEN status rope(const basic_context<Arch>& ctx, const heads_view<X>& x, const Table& table,
                            const heads_view<Y>& y, const rope_options& options = {}) {
  return detail::rope_one(ctx, /*is_backward=*/false, x, table, y, options);
}

/// Both in one launch. They differ at most in their strides and their number of heads.
template <class Arch, class Q, class K, class Table, class Out>
FUSEDOPS_HIDDEN status rope(const basic_context<Arch>& ctx, const heads_view<Q>& q, const heads_view<K>& k,
                            const Table& table, const heads_view<Out>& q_out, const heads_view<Out>& k_out,
                            const rope_options& options = {}) {
  return detail::rope_both(ctx, /*is_backward=*/false, q, k, table, q_out, k_out, options);
}

/// The rotation by the negative angles. It takes the table and options of the forward call, and the same rules hold.
template <class Arch, class Dy, class Table, class Dx>
FUSEDOPS_HIDDEN status rope_backward(const basic_context<Arch>& ctx, const heads_view<Dy>& dy, const Table& table,
                                     const heads_view<Dx>& dx, const rope_options& options = {}) {
  return detail::rope_one(ctx, /*is_backward=*/true, dy, table, dx, options);
}

template <class Arch, class Q, class K, class Table, class Out>
FUSEDOPS_HIDDEN status rope_backward(const basic_context<Arch>& ctx, const heads_view<Q>& dq_out,
                                     const heads_view<K>& dk_out, const Table& table, const heads_view<Out>& dq,
                                     const heads_view<Out>& dk, const rope_options& options = {}) {
  return detail::rope_both(ctx, /*is_backward=*/true, dq_out, dk_out, table, dq, dk, options);
}

FUSEDOPS_END_NAMESPACE

#if defined(FUSEDOPS_PRECOMPILED)
#include <fusedops/precompiled/rope.hpp>
#endif
