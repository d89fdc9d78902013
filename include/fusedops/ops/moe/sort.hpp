// Turns the router's choices into a row map and group sizes. It brings in the vendor's sort.
#pragma once

#include "detail/sorting.hpp"

FUSEDOPS_BEGIN_NAMESPACE

/// Gives each choice a row: by expert, and within an expert by token.
///
/// experts      [tokens, k] of int32 or int64. A choice of -1 is dropped. So is any other that is no expert, which also
///              sets `fault::index_out_of_range`.
/// map          `rows` is [tokens, k]. The length of `choices` is the capacity: choices that lie past it are dropped.
/// group_sizes  [experts] of int32 or int64: the rows that each expert got
///
/// Fails, and writes nothing, on mismatched shapes, null or foreign pointers, any overlap with an output, a short
/// workspace, or about 2^31 choices, rows or experts and more.
template <class Arch, class Index, class Size>
FUSEDOPS_HIDDEN status moe_sort(const basic_context<Arch>& ctx, matrix_view<Index> experts, const moe_row_map& map,
                                vector_view<Size> group_sizes) {
  if constexpr (detail::require_signed_indices<Index, Size>()) {
    const matrix_view<const Index> chosen = experts;
    detail::call op(ctx, "moe_sort", 1);
    detail::operand_access::indexes(op, "experts", chosen);
    detail::declare_per_choice(op, "map.rows", map.rows, "experts", detail::shape_of(experts));
    op.writes_elements("map.choices", map.choices);
    op.writes_elements("group_sizes", group_sizes);
    detail::check_map_size(op, map);
    op.require(group_sizes.size <= detail::max_choices, "group_sizes has %lld elements, the limit is %lld",
               group_sizes.size, detail::max_choices);
    detail::launch_sorting(op, chosen, map, group_sizes);
    return op.result();
  } else {
    return {};
  }
}

/// Takes the arguments of `moe_sort`, and looks only at their shapes.
template <class Arch, class Index, class Size>
FUSEDOPS_HIDDEN std::size_t moe_sort_workspace_bytes(const basic_context<Arch>& ctx, matrix_view<Index> experts,
                                                     const moe_row_map& /*map*/, vector_view<Size> group_sizes) {
  detail::workspace_claims claims;
  detail::claim_sort(ctx, claims, detail::shape_of(experts), group_sizes.size);
  return claims.needed();
}

FUSEDOPS_END_NAMESPACE
