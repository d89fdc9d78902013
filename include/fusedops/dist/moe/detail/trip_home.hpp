// From the experts' ranks back to the tokens: exchange into the slots, and add up each token's slots.
#pragma once

#include "../../../ops/moe/detail/combine.hpp"
#include "dense_rows.hpp"
#include "rank_routes.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// The weights' gradient at the experts, and where it belongs.
struct returning_weights {
  matrix_view<const float> received;
  matrix_view<float> of_tokens;
};

/// A thread for each choice, which takes its own column from its leader's slot.
struct fetch_weight_grad_kernel {
  map_reader map;
  const std::int32_t* leaders;
  matrix_view<const float> returned;
  divisor per_token;
  matrix_view<float> dweights;

  FUSEDOPS_DEVICE void operator()(index_t block) const {
    const index_t index = plan_entry(block);
    if (index >= dweights.rows * dweights.cols) return;
    const index_t token = per_token.quotient(static_cast<std::uint32_t>(index));
    const auto j = static_cast<int>(per_token.remainder(static_cast<std::uint32_t>(index)));
    const int leader = leaders[index];
    const int slot = is_below(leader, map.k()) ? element_at(map.rows, token, leader) : nowhere;
    element_at(dweights, token, j) = map.is_row(slot) ? element_at(returned, slot, j) : 0;
  }
};

/// Without weights, `weights` has no elements.
template <class T>
struct trip_home_scratch {
  workspace_claims claims;
  dense_rows<const T> rows;
  dense_rows<const float> weights;
  matrix_view<T> slots;
  matrix_view<float> slot_weights;

  trip_home_scratch(const plan_sizes& sizes, matrix_view<const T> given_rows, matrix_view<const float> given_weights,
                    workspace_claims start = workspace_claims())
      : claims(start),
        rows(claims, given_rows),
        weights(claims, given_weights),
        slots(claim_dense_rows<T>(claims, {sizes.most_slots(), given_rows.cols})),
        slot_weights(claim_dense_rows<float>(claims, {sizes.most_slots(), given_weights.cols})) {}
};

template <class T>
std::size_t trip_home_bytes(const moe_plan& plan, int ranks, matrix_view<const T> rows,
                            matrix_view<const float> weights) {
  return trip_home_scratch<T>(rank_routes(plan, ranks).sizes, rows, weights).claims.needed();
}

/// Without `HasWeights`, `weights` is empty.
template <class Width, bool HasWeights, class Arch, class Communicator, class T, class Y>
status run_trip_home(const basic_context<Arch>& ctx, const Communicator& ranks, const moe_names& names,
                     matrix_view<const T> rows, const moe_plan& plan, const Y& y, const returning_weights& weights) {
  if constexpr (require_support<op::moe_unpermute, Arch, T, written_t<Y>>() && require_unscaled<Y>()) {
    using formula = combine_rows<T, output_t<Y>>;
    const auto output = as_output(y);
    const rank_routes routes(plan, ranks.size());
    rank_call op(ctx, ranks, names.op, formula::pack_size);
    routes.declare_read(op, op.rank());
    operand_access::indexes(op, names.permuted, rows);
    routes.require_received(op, names.permuted, shape_of(rows), rows.cols);
    routes.require_tokens(op, names.tokens, output.shape(), rows.cols);
    output.declare(op, names.tokens);
    if constexpr (HasWeights) {
      routes.require_received(op, "dweights_r", shape_of(weights.received), routes.sizes.k);
      routes.require_tokens(op, "dweights", shape_of(weights.of_tokens), routes.sizes.k);
      operand_access::indexes(op, "dweights_r", weights.received);
      operand_access::indexes(op, "dweights", weights.of_tokens);
    }
    std::uint32_t* fault_word = op.uses_fault_word();
    const bool aligned = choose_aligned<Width>(op, rows.cols, formula::pack_size);
    if (!op.ok()) return op.result();
    const trip_home_scratch<T> scratch(routes.sizes, rows, weights.received, op.claims());
    op.uses_workspace(scratch.claims.needed());
    if (!op.ready()) return op.result();

    scratch.rows.before_sending(op);
    scratch.weights.before_sending(op);
    routes.exchange(op, heading::home, {scratch.rows.data(), scratch.slots.data, scratch.rows.row_bytes()},
                    {scratch.weights.data(), scratch.slot_weights.data, scratch.weights.row_bytes()});
    const map_reader map = routes.row_map(fault_word);
    const row_halves halves(rows.cols, aligned);
    launch_elementwise<Width>(op, {routes.sizes.tokens, halves.middle}, aligned,
                              formula{scratch.slots, map, output, halves});
    if constexpr (HasWeights) {
      launch_for_entries(op, routes.sizes.choices(),
                         fetch_weight_grad_kernel{map, routes.tables().leaders, scratch.slot_weights,
                                                  divisor(static_cast<std::uint32_t>(map.k())), weights.of_tokens});
    }
    return op.result();
  } else {
    return {};
  }
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
