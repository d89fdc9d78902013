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
  static depth_split claim_split(workspace_claims& /*claims*/, const device_facts& /*facts*/) { return {}; }
  void launch_split(call_checks& /*op*/, const depth_split& /*split*/) const {}
};

template <class A, class B, class Gradient>
auto gradient_product(const A& a, const B& b, const char* name, const Gradient& gradient, bool accumulate) {
  if constexpr (std::is_same_v<Gradient, none_t>) {
    return no_product{};
  } else {
    return bind_product(a, b, name, gradient, gemm_options{accumulate});
  }
}

/// The sums down the columns of a plain matrix, unless `dbias` is left out at run time.
template <class T, class Sum>
class bias_gradient {
 public:
  bias_gradient(matrix_view<const T> dy, vector_view<Sum> dbias, bool accumulate)
      : dy_(dy), output_(with_bias_grad(discarding_output{shape_of(dy)}, dbias, accumulate)) {}

  void declare(call_checks& op) const {
    op.reads("dy", dy_);
    if (is_given(output_.sums)) output_.declare(op, "dy");
  }

  void claim(workspace_claims& claims) {
    if (is_given(output_.sums)) output_.claim(claims);
  }

  template <class Arch>
  void launch(call<Arch>& op) const {
    if (is_given(output_.sums)) launch_map<any_width>(op, input_source<matrix_input<T>>{{dy_}}, output_);
  }

 private:
  matrix_view<const T> dy_;
  summed_output<discarding_output, Sum> output_;
};

struct no_bias_gradient {
  void declare(call_checks& /*op*/) const {}
  void claim(workspace_claims& /*claims*/) const {}
  void launch(call_checks& /*op*/) const {}
};

template <class DY, class DBias>
auto bind_bias_gradient([[maybe_unused]] const DY& dy, [[maybe_unused]] const DBias& dbias,
                        [[maybe_unused]] bool accumulate) {
  constexpr bool is_wanted = !std::is_same_v<DBias, none_t>;
  constexpr bool is_plain = DY::along_depth && are_floating<typename DY::value_type>;
  static_assert(!is_wanted || is_plain,
                "fusedops: dbias needs a dy that is a plain matrix. When dy is quantized, with_bias_grad gives it");
  if constexpr (is_wanted && is_plain) {
    return bias_gradient(dy.view, dbias, accumulate);
  } else {
    return no_bias_gradient{};
  }
}

template <class OfX, class OfWeight, class OfBias>
struct linear_backward_call {
  extents dy, x, weight;
  OfX of_x;
  OfWeight of_weight;
  OfBias of_bias;

  std::size_t workspace_bytes(const device_facts& facts) {
    workspace_claims claims;
    plan(claims, facts);
    return claims.needed();
  }

  template <class Arch>
  status run(const basic_context<Arch>& ctx) {
    call op(ctx, "linear_backward", cell_cols);
    if constexpr (require<Arch>()) {
      op.same_shape("x", x, "dy times weight", {dy.rows, weight.cols});
      op.same_shape("weight", weight, "transposed dy times x", {dy.cols, x.cols});
      of_x.declare_dense(op);
      of_weight.declare_dense(op);
      of_bias.declare(op);
      if (!op.ok()) return op.result();
      workspace_claims claims = op.claims();
      const depth_split split = plan(claims, op.facts());
      op.uses_workspace(claims.needed());
      of_x.launch_dense(op);
      of_weight.launch_split(op, split);
      of_bias.launch(op);  // last, because a device may have no code for the products
    }
    return op.result();
  }

 private:
  /// In turn, so that what is wrong with both products is said once.
  template <class Arch>
  static constexpr bool require() {
    if constexpr (OfX::template require<Arch>()) return OfWeight::template require<Arch>();
    return false;
  }

  depth_split plan(workspace_claims& claims, const device_facts& facts) {
    of_bias.claim(claims);
    return of_weight.claim_split(claims, facts);
  }
};

template <class DY, class X, class Weight, class DX, class DWeight, class DBias>
auto bind_linear_backward(const DY& dy, const X& x, const Weight& weight, const DX& dx, const DWeight& dweight,
                          const DBias& dbias, const linear_backward_options& options) {
  const auto dy_across = summed_across("dy", dy);
  const auto x_down = summed_down("x", x);
  const auto weight_down = summed_down("weight", weight);
  auto of_x = gradient_product(dy_across, weight_down, "dx", dx, false);
  auto of_weight = gradient_product(summed_down("dy", dy), x_down, "dweight", dweight, options.accumulate);
  auto of_bias = bind_bias_gradient(dy_across, dbias, options.accumulate);
  return linear_backward_call<decltype(of_x), decltype(of_weight), decltype(of_bias)>{
      dy_across.shape(), x_down.shape(), weight_down.shape(), of_x, of_weight, of_bias};
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
