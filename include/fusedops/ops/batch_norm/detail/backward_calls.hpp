// The backward calls: their checks, their workspace and their launches.
#pragma once

#include "backward.hpp"
#include "checks.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// The arguments that all three calls take. Without `through_relu`, `Y` is `X` and `DResidual` is `DY`.
template <class DY, class X, class W, class B, class Y, class DResidual, bool GateFromY>
struct batch_norm_backward_call {
  static constexpr bool in_planes = is_planes<X>;

  gradient_through_relu<DY, Y, DResidual> gradient;
  X x;
  vector_view<const parameter_t<W>> weight;
  vector_view<const parameter_t<B>> bias;
  vector_view<const float> mean;
  vector_view<const float> rstd;
  batch_norm_backward_options options;

  template <class Arch, class DX = X, class... Vectors>
  static constexpr bool is_valid() {
    if constexpr (require_one_layout<Arch, X, DY, Y, DResidual, DX>()) {
      constexpr bool is_exact = std::is_same_v<typename DY::value_type, typename DResidual::value_type>;
      static_assert(is_exact, "fusedops: through_relu's dresidual must have the dtype of dy");
      return is_exact && require_parameters<Arch, W, B, Vectors...>();
    } else {
      return false;
    }
  }

  template <class Arch, class DW, class DB>
  [[nodiscard]] std::size_t workspace_bytes(const basic_context<Arch>& ctx, const DW& dweight, const DB& dbias) const {
    workspace_claims claims;
    if constexpr (is_valid<Arch, X, DW, DB>()) {
      if (fits_channel_plan(shape(), in_planes) && needs_sums(results(dweight, dbias))) {
        claim_partials(claims, facts_of(ctx));
        claim_sums(claims);
      }
    }
    return claims.needed();
  }

  template <class Arch>
  [[nodiscard]] std::size_t sums_workspace_bytes(const basic_context<Arch>& ctx) const {
    workspace_claims claims;
    if constexpr (is_valid<Arch>()) {
      if (fits_channel_plan(shape(), in_planes)) claim_partials(claims, facts_of(ctx));
    }
    return claims.needed();
  }

  template <class Arch, class DX, class DW, class DB>
  status run(const basic_context<Arch>& ctx, const DX& dx, const DW& dweight, const DB& dbias) const {
    call<Arch> op(ctx, "batch_norm_backward", 1);
    if constexpr (is_valid<Arch, DX, DW, DB>()) {
      const auto gradients = results(dweight, dbias);
      batch_norm_checks check = declare_first_pass(op, gradients);
      check.tensor("dx", written(dx));
      float* sums = nullptr;
      if (op.ok() && needs_sums(gradients)) {
        workspace_claims claims = op.claims();
        float* partials = claim_partials(claims, op.facts());
        sums = claim_sums(claims);
        op.uses_workspace(claims.needed());
        first_pass(op, partials, sums, gradients);
      }
      second_pass(op, sums, dx);
    }
    return op.result();
  }

  template <class Arch, class DW, class DB>
  status run_sums(const basic_context<Arch>& ctx, vector_view<float> sums, const DW& dweight, const DB& dbias) const {
    call<Arch> op(ctx, "batch_norm_backward_sums", 1);
    if constexpr (is_valid<Arch, X, DW, DB>()) {
      const auto gradients = results(dweight, dbias);
      batch_norm_checks check = declare_first_pass(op, gradients);
      if (!op.ok()) return op.result();
      check.exchanged("sums", sums, batch_norm_backward_sums_size(shape().channels));
      workspace_claims claims = op.claims();
      float* partials = claim_partials(claims, op.facts());
      op.uses_workspace(claims.needed());
      first_pass(op, partials, sums.data, gradients);
    }
    return op.result();
  }

  template <class Arch, class DX>
  status apply(const basic_context<Arch>& ctx, vector_view<const float> sums, const DX& dx) const {
    call<Arch> op(ctx, "batch_norm_backward_apply", 1);
    if constexpr (is_valid<Arch, DX>()) {
      batch_norm_checks check = declare_shared(op);
      check.tensor(GateFromY ? "dresidual" : "dy", as_const(gradient.dresidual));
      check.tensor("dx", written(dx));
      if (op.ok()) check.exchanged("sums", sums, batch_norm_backward_sums_size(shape().channels));
      second_pass(op, sums.data, dx);
    }
    return op.result();
  }

 protected:  // the synchronized call in dist/ has the same steps around a collective
  template <class DW, class DB>
  struct parameter_gradients {
    vector_view<DW> dweight;
    vector_view<DB> dbias;
  };

  template <class DW, class DB>
  static parameter_gradients<parameter_t<DW>, parameter_t<DB>> results(const DW& dweight, const DB& dbias) {
    return {dweight, dbias};
  }

  template <class View>
  static View written(View view) {
    static_assert(!std::is_const_v<std::remove_pointer_t<decltype(view.data)>>,
                  "fusedops: an output must be a view of non-const elements");
    return view;
  }

  [[nodiscard]] plane_extents shape() const { return as_planes(x).shape; }

  template <class Gradients>
  [[nodiscard]] bool needs_sums(const Gradients& gradients) const {
    return GateFromY || options.training || is_given(gradients.dweight) || is_given(gradients.dbias);
  }

  template <class View>
  [[nodiscard]] auto inputs(const View& dy) const {
    using type =
        batch_norm_backward_inputs<typename DY::value_type, typename X::value_type, parameter_t<W>, parameter_t<B>>;
    return type{as_planes(dy), as_planes(x), {weight.data, bias.data},
                mean.data,     rstd.data,    options.relu && !GateFromY};
  }

  [[nodiscard]] auto sums_formula() const {
    gradient_sums_formula<typename DY::value_type, typename X::value_type, parameter_t<W>, parameter_t<B>,
                          typename Y::value_type, GateFromY>
        formula{inputs(gradient.dy), as_planes(gradient.y), {}};
    if constexpr (GateFromY) formula.dresidual = as_planes(written(gradient.dresidual));
    return formula;
  }

  float* claim_partials(workspace_claims& claims, const device_facts& facts) const {
    return claim_channel_partials<in_planes>(claims, facts, sums_formula());
  }

  float* claim_sums(workspace_claims& claims) const {
    return claims.take<float>(batch_norm_backward_sums_size(shape().channels));
  }

  batch_norm_checks declare_shared(call_checks& op) const {
    batch_norm_checks check(op, shape(), in_planes);
    check.tensor("x", as_const(x));
    check.optional_per_channel("weight", weight);
    check.optional_per_channel("bias", bias);
    check.per_channel("mean", mean);
    check.per_channel("rstd", rstd);
    return check;
  }

  template <class Gradients>
  batch_norm_checks declare_first_pass(call_checks& op, const Gradients& gradients) const {
    batch_norm_checks check = declare_shared(op);
    check.tensor("dy", as_const(gradient.dy));
    if constexpr (GateFromY) {
      check.tensor("y", as_const(gradient.y));
      check.tensor("dresidual", gradient.dresidual);
      const void* first = gradient.dresidual.data;
      op.require(first != x.data || is_empty(shape()), "dresidual (at %p) overlaps x, which is read again after it",
                 first);
    }
    check.optional_per_channel("dweight", gradients.dweight);
    check.optional_per_channel("dbias", gradients.dbias);
    return check;
  }

  template <class Arch, class DW, class DB>
  void first_pass(call<Arch>& op, float* partials, float* sums, const parameter_gradients<DW, DB>& gradients) const {
    const plane_extents all = shape();
    const leave_gradient_sums<DW, DB> finish{{sums, all.channels},   all.batch * all.size, rstd.data,
                                             gradients.dweight.data, gradients.dbias.data, options.accumulate};
    launch_channel_sums<in_planes>(op, sums_formula(), partials, finish);
  }

  template <class Arch, class DX>
  void second_pass(call<Arch>& op, const float* sums, const DX& dx) const {
    const input_gradient_formula<typename DY::value_type, typename X::value_type, parameter_t<W>, parameter_t<B>,
                                 typename DX::value_type>
        formula{inputs(gradient.dresidual), {sums, shape().channels}, as_planes(dx), options.training};
    launch_channel_map<in_planes>(op, formula);
  }
};

template <class DY, class X, class W, class B>
batch_norm_backward_call<DY, X, W, B, X, DY, false> bind_batch_norm_backward(
    const DY& dy, const X& x, const W& weight, const B& bias, vector_view<const float> mean,
    vector_view<const float> rstd, const batch_norm_backward_options& options) {
  return {{dy, x, dy}, x, weight, bias, mean, rstd, options};
}

template <class DY, class Y, class DResidual, class X, class W, class B>
batch_norm_backward_call<DY, X, W, B, Y, DResidual, true> bind_batch_norm_backward(
    const gradient_through_relu<DY, Y, DResidual>& dy, const X& x, const W& weight, const B& bias,
    vector_view<const float> mean, vector_view<const float> rstd, const batch_norm_backward_options& options) {
  return {dy, x, weight, bias, mean, rstd, options};
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
