// Turns the router's choices into a plan. It brings in the vendor's sort.
#pragma once

#include "../../arch/copies.hpp"
#include "detail/planning.hpp"
#include "detail/rank_routes.hpp"

FUSEDOPS_BEGIN_NAMESPACE

struct moe_make_plan_options {
  /// [ranks]: gets how many of this rank's tokens found no room at each rank. Without it, any such token sets
  /// `fault::group_size_out_of_range`, and a fixed capacity needs a fault word.
  vector_view<std::int32_t> dropped = {};
};

/// Gives each token a row at each rank that hosts one of its experts. With exact counts it exchanges them, and waits
/// for the stream. At a fixed capacity it does neither, and each rank takes this one's first tokens that fit.
///
/// experts  [tokens, k] of int32 or int64. A choice of -1 goes nowhere. Nor does any other that is no expert,
///          which also sets `fault::index_out_of_range`.
///
/// Fails, and changes nothing, on mismatched shapes, null or foreign pointers, any overlap with an output, short
/// storage or workspace, or about 2^31 choices and more. After any other failure the plan is not made.
template <class Arch, class Communicator, class Index>
FUSEDOPS_HIDDEN status moe_make_plan(const basic_context<Arch>& ctx, const Communicator& ranks,
                                     matrix_view<Index> experts, moe_plan& plan,
                                     const moe_make_plan_options& options = {}) {
  if constexpr (detail::require_signed_indices<Index>()) {
    using detail::rank_routes;
    const rank_routes routes(plan, ranks.size());
    const detail::plan_sizes& sizes = routes.sizes;
    detail::rank_call op(ctx, ranks, "moe_make_plan", 1);
    routes.declare_written(op);
    routes.require_tokens(op, "experts", detail::shape_of(experts), sizes.k);
    detail::operand_access::indexes(op, "experts", detail::as_const(experts));
    op.writes_optional("dropped", options.dropped, "the communicator", sizes.ranks, "ranks");
    const bool can_report = op.uses_fault_word() != nullptr || detail::is_given(options.dropped);
    op.require(!sizes.is_fixed() || can_report,
               "a fixed capacity may drop tokens, and needs the option dropped or a fault word to say so");
    if (!op.ok()) return op.result();
    detail::workspace_claims claims = op.claims();
    const auto scratch = detail::claim_planning(ctx, claims, sizes);
    op.uses_workspace(claims.needed());
    if (!op.ready()) return op.result();

    rank_routes::forget(plan);
    detail::launch_planning(op, detail::as_const(experts), sizes, scratch, routes.tables(), options.dropped.data);
    if (sizes.is_fixed()) {
      if (op.ok()) rank_routes::conclude_fixed(plan, op.rank(), sizes);
      return op.result();
    }
    constexpr index_t count_bytes = sizeof(std::int32_t);
    op.exchange(sizes.ranks, [&](int peer) {
      return transfer{peer, scratch.counts + peer, count_bytes, scratch.counts + sizes.ranks + peer, count_bytes};
    });
    if (!op.ok()) return op.result();
    const auto bytes = static_cast<std::size_t>(2 * count_bytes * sizes.ranks);
    if (const char* problem = detail::copy_and_wait(routes.host_counts(), scratch.counts, bytes, ctx.stream())) {
      op.fail(status_code::communication_failed, "the counts did not reach the host: %s", problem);
    }
    rank_routes::conclude_exact(op, plan, op.rank(), sizes);
    return op.result();
  } else {
    return {};
  }
}

/// Takes the arguments of `moe_make_plan`, and looks only at the plan's shape.
template <class Arch, class Communicator, class Index>
FUSEDOPS_HIDDEN std::size_t moe_make_plan_workspace_bytes(const basic_context<Arch>& ctx, const Communicator& ranks,
                                                          matrix_view<Index> /*experts*/, const moe_plan& plan,
                                                          const moe_make_plan_options& /*options*/ = {}) {
  detail::workspace_claims claims;
  detail::claim_planning(ctx, claims, detail::rank_routes(plan, ranks.size()).sizes);
  return claims.needed();
}

FUSEDOPS_END_NAMESPACE
