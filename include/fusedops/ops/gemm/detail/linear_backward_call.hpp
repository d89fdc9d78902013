// The parts of a linear layer's backward: two products and a sum down the columns, each of which may be left out.
#pragma once

#include "../../../device/map.hpp"
#include "calls.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// Takes values and keeps none, so that only the sums around it remain.
struct discarding_output {
  static constexpr output_needs needs{output_needs::cells};
  extents size;

  FUSEDOPS_HOST_DEVICE extents shape() const { return size; }
  void declare(operands& /*call*/, const char* /*name*/) const {}

  template <class Place, class Cell>
  FUSEDOPS_DEVICE void store_cell(const Place& /*place*/, const Cell& /*values*/) const {}
};

struct no_product {
  template <class Arch>
  static constexpr bool require() {
    return true;
  }
  void declare_dense(call_checks& /*op*/) const {}
  void launch_dense(call_checks& /*op*/) const {}
};

template <class A, class B, class Gradient>
auto gradient_product(const A& a, const B& b, const char* name, const Gradient& gradient, bool accumulate) {
  if constexpr (std::is_same_v<Gradient, none_t>) {
    return no_product{};
  } else {
    return bind_product(a, b, name, gradient, gemm_options{accumulate});
  }
}

template <class DY, class T>
summed_output<discarding_output, T> column_sums_of(const DY& dy, vector_view<T> dbias, bool accumulate) {
  return with_bias_grad(discarding_output{dy.shape()}, dbias, accumulate);
}

template <class Arch, class DY, class X, class Weight, class DX, class DWeight, class DBias>
status run_linear_backward(const basic_context<Arch>& ctx, const DY& dy, const X& x, const Weight& weight, const DX& dx,
                           const DWeight& dweight, const DBias& dbias, const linear_backward_options& options) {
  const auto dy_across = summed_across("dy", dy);
  const auto x_down = summed_down("x", x);
  const auto weight_down = summed_down("weight", weight);
  const auto of_x = gradient_product(dy_across, weight_down, "dx", dx, false);
  const auto of_weight = gradient_product(summed_down("dy", dy), x_down, "dweight", dweight, options.accumulate);
  using dy_type = decltype(dy_across);
  constexpr bool has_bias = !std::is_same_v<DBias, none_t>;
  constexpr bool can_sum = !has_bias || (dy_type::along_depth && are_floating<typename dy_type::value_type>);
  static_assert(can_sum,
                "fusedops: dbias needs a dy that is a plain matrix. When dy is quantized, with_bias_grad gives it");

  call op(ctx, "linear_backward", cell_cols);
  if constexpr (can_sum && decltype(of_x)::template require<Arch>() && decltype(of_weight)::template require<Arch>()) {
    if constexpr (has_bias) op.reads("dy", dy_across.view);
    op.same_shape("x", x_down.shape(), "dy times weight", {dy_across.lines(), weight_down.lines()});
    op.same_shape("weight", weight_down.shape(), "transposed dy times x", {dy_across.depth(), x_down.lines()});
    of_x.declare_dense(op);
    of_weight.declare_dense(op);
    const auto launch_products = [&] {
      of_x.launch_dense(op);
      of_weight.launch_dense(op);
    };
    if constexpr (has_bias) {
      if (op.ok() && is_given(dbias)) {
        auto sums = column_sums_of(dy_across, dbias, options.accumulate);
        sums.declare(op, "dy");
        workspace_claims claims = op.claims();
        sums.claim(claims);
        op.uses_workspace(claims.needed());
        launch_products();  // first, because a device may have no code for them
        const auto input = as_input(dy_across.view);
        launch_map<any_width>(op, input_source<std::remove_const_t<decltype(input)>>{input}, sums);
        return op.result();
      }
    }
    launch_products();
  }
  return op.result();
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
