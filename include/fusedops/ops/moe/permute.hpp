// Copies each token to the rows of its experts, and sums the gradients of those copies.
//
// Both calls fail, and write nothing, on mismatched shapes, null or foreign pointers, any overlap with an output, or a
// short workspace. The map is what `moe_sort` wrote.
#pragma once

#include "detail/combine.hpp"
#include "detail/spread.hpp"

FUSEDOPS_BEGIN_NAMESPACE

/// xp[row(t, j)] = x[t], and zero in the rows after the last group.
///
/// x   [tokens, cols]
/// xp  [rows, cols]: a matrix, or any other output that `quantize` takes
template <class Width = any_width, class Arch, class X, class XP>
FUSEDOPS_HIDDEN status moe_permute(const basic_context<Arch>& ctx, matrix_view<X> x, const moe_row_map& map,
                                   const XP& xp) {
  if constexpr (detail::require_support<op::moe_permute, Arch, X, detail::written_t<XP>>()) {
    using plan_type = detail::spread_plan<std::remove_const_t<X>, detail::output_t<XP>, /*Weighted=*/false>;
    const auto output = detail::as_output(xp);
    detail::call op(ctx, "moe_permute", plan_type::pack_size);
    detail::operand_access::gathers(op, "x", x);
    output.declare(op, "xp");
    const auto reader = detail::declare_map(op, map, {}, "x", detail::shape_of(x), "xp", output.shape());
    if (!op.ok()) return op.result();
    const plan_type plan(output, op.claims());
    op.uses_workspace(plan.workspace_bytes());
    plan.template launch<Width>(op, x, reader);
    return op.result();
  } else {
    return {};
  }
}

/// Takes the arguments of `moe_permute`, and looks only at their shapes, types and options.
template <class Arch, class X, class XP>
FUSEDOPS_HIDDEN std::size_t moe_permute_workspace_bytes(const basic_context<Arch>& /*ctx*/, matrix_view<X> /*x*/,
                                                        const moe_row_map& /*map*/, const XP& xp) {
  using plan_type = detail::spread_plan<std::remove_const_t<X>, detail::output_t<XP>, /*Weighted=*/false>;
  return plan_type(detail::as_output(xp), detail::workspace_claims()).workspace_bytes();
}

/// dx[t] = the sum over j of dxp[row(t, j)]
///
/// dxp  [rows, cols]
/// dx   [tokens, cols]: a matrix, or an output of your own
template <class Width = any_width, class Arch, class T, class DX>
FUSEDOPS_HIDDEN status moe_permute_backward(const basic_context<Arch>& ctx, matrix_view<T> dxp, const moe_row_map& map,
                                            const DX& dx) {
  return detail::run_combine<op::moe_permute, Width>(ctx, {"moe_permute_backward", "dx", "dxp"},
                                                     matrix_view<const T>(dxp), map, {}, dx);
}

FUSEDOPS_END_NAMESPACE
