// Adds up each token's rows under the router's weights, and takes the gradient back to those rows and weights.
//
// In both calls:
//   yp       [rows, cols]
//   weights  [tokens, k] of float, or `none` for ones
//
// They fail, and write nothing, on mismatched shapes, null or foreign pointers, overlap with an output, or a short
// workspace. The map is what `moe_sort` wrote.
#pragma once

#include "detail/combine.hpp"
#include "detail/spread.hpp"
#include "detail/weight_grad.hpp"

FUSEDOPS_BEGIN_NAMESPACE

/// y[t] = the sum over j of weights[t, j] * yp[row(t, j)]
///
/// y  [tokens, cols]: a matrix, or an output of your own
template <class Width = any_width, class Arch, class T, class Weights, class Y>
FUSEDOPS_HIDDEN status moe_unpermute(const basic_context<Arch>& ctx, matrix_view<T> yp, const moe_row_map& map,
                                     const Weights& weights, const Y& y) {
  return detail::run_combine<op::moe_unpermute, Width>(ctx, {"moe_unpermute", "y", "yp"}, matrix_view<const T>(yp), map,
                                                       detail::optional_matrix<const float>(weights), y);
}

/// dyp[row(t, j)] = weights[t, j] * dy[t], and zero in the rows after the last group.
/// dweights[t, j] = the dot product of dy[t] and yp[row(t, j)], and zero for a dropped choice.
///
/// dy        [tokens, cols]
/// dyp       [rows, cols]: a matrix, which may be exactly `yp`, or any other output that `quantize` takes
/// dweights  [tokens, k] of float, or `none`, and then `yp` is not looked at
template <class Width = any_width, class Arch, class DY, class T, class Weights, class DYP, class DWeights>
FUSEDOPS_HIDDEN status moe_unpermute_backward(const basic_context<Arch>& ctx, matrix_view<DY> dy, matrix_view<T> yp,
                                              const moe_row_map& map, const Weights& weights, const DYP& dyp,
                                              const DWeights& dweights) {
  if constexpr (detail::require_support<op::moe_unpermute, Arch, DY, T, detail::written_t<DYP>>()) {
    using plan_type = detail::spread_plan<std::remove_const_t<DY>, detail::output_t<DYP>, /*Weighted=*/true>;
    const auto output = detail::as_output(dyp);
    const auto weight_grad = detail::optional_matrix<float>(dweights);
    const bool has_weight_grad = detail::is_given(weight_grad);
    detail::call op(ctx, "moe_unpermute_backward", plan_type::pack_size);
    detail::operand_access::gathers(op, "dy", dy);
    output.declare(op, "dyp");
    const auto reader = detail::declare_map(op, map, detail::optional_matrix<const float>(weights), "dy",
                                            detail::shape_of(dy), "dyp", output.shape());
    if (has_weight_grad) {
      op.same_shape("yp", detail::shape_of(yp), "dyp", output.shape());
      op.reads("yp", yp);
      detail::declare_per_choice(op, "dweights", weight_grad, "map.rows", detail::shape_of(map.rows));
    }
    // What the second launch would refuse must be found before the first.
    detail::check_row_width(op, dy.cols);
    const bool aligned = detail::choose_aligned<Width>(op, dy.cols, plan_type::pack_size);
    if (!op.ok()) return op.result();
    const plan_type plan(output, op.claims());
    op.uses_workspace(plan.workspace_bytes());
    if constexpr (!std::is_same_v<DWeights, none_t>) {
      // First, so that `dyp` may replace `yp`.
      if (has_weight_grad) {
        detail::launch_weight_grad<Width, plan_type::pack_size>(op, aligned, matrix_view<const DY>(dy),
                                                                matrix_view<const T>(yp), reader, weight_grad);
      }
    }
    plan.template launch<Width>(op, dy, reader);
    return op.result();
  } else {
    return {};
  }
}

/// Takes the arguments of `moe_unpermute_backward`, and looks only at their shapes, types and options.
template <class Arch, class DY, class T, class Weights, class DYP, class DWeights>
FUSEDOPS_HIDDEN std::size_t moe_unpermute_backward_workspace_bytes(const basic_context<Arch>& /*ctx*/,
                                                                   matrix_view<DY> /*dy*/, matrix_view<T> /*yp*/,
                                                                   const moe_row_map& /*map*/,
                                                                   const Weights& /*weights*/, const DYP& dyp,
                                                                   const DWeights& /*dweights*/) {
  using plan_type = detail::spread_plan<std::remove_const_t<DY>, detail::output_t<DYP>, /*Weighted=*/true>;
  return plan_type(detail::as_output(dyp), detail::workspace_claims()).workspace_bytes();
}

FUSEDOPS_END_NAMESPACE
