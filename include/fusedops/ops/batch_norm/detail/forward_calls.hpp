// The forward calls: their checks, their workspace and their launches.
#pragma once

#include "checks.hpp"
#include "forward.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

template <class X>
statistics_formula<typename X::value_type> statistics_of(const X& x) {
  return {as_planes(x)};
}

/// What training writes for each channel.
inline void declare_conclusions(call_checks& op, batch_norm_checks& check, const batch_norm_options& options) {
  check.optional_per_channel("running_mean", options.running_mean);
  check.optional_per_channel("running_var", options.running_var);
  check.optional_per_channel("mean", options.mean);
  check.optional_per_channel("rstd", options.rstd);
  op.reads_scalar("momentum", options.momentum);
  if (!options.momentum.is_on_device) op.in_range("momentum", options.momentum.value, 0, 1);
  op.in_range("eps", options.eps, 0, FLT_MAX);
}

inline conclude_statistics conclusions_of(const batch_norm_options& options) {
  return {options.mean.data,        options.rstd.data, options.running_mean.data,
          options.running_var.data, options.momentum,  options.eps};
}

template <class Arch, class X>
std::size_t statistics_workspace_bytes(const basic_context<Arch>& ctx, const X& x) {
  workspace_claims claims;
  if constexpr (require_one_layout<Arch, X>()) {
    if (fits_channel_plan(as_planes(x).shape, is_planes<X>)) {
      claim_channel_partials<is_planes<X>>(claims, facts_of(ctx), statistics_of(x));
    }
  }
  return claims.needed();
}

template <class Arch, class X>
status run_statistics(const basic_context<Arch>& ctx, const X& x, vector_view<float> statistics) {
  call<Arch> op(ctx, "batch_norm_statistics", 1);
  if constexpr (require_one_layout<Arch, X>()) {
    const plane_extents shape = as_planes(x).shape;
    batch_norm_checks check(op, shape, is_planes<X>);
    check.tensor("x", as_const(x));
    if (!op.ok()) return op.result();
    check.exchanged("statistics", statistics, batch_norm_statistics_size(shape.channels));
    workspace_claims claims = op.claims();
    float* partials = claim_channel_partials<is_planes<X>>(claims, op.facts(), statistics_of(x));
    op.uses_workspace(claims.needed());
    const leave_statistics finish{{statistics.data, shape.channels}, shape.batch * shape.size};
    launch_channel_sums<is_planes<X>>(op, statistics_of(x), partials, finish);
  }
  return op.result();
}

template <class Arch>
status run_merge(const basic_context<Arch>& ctx, matrix_view<const float> gathered, const batch_norm_options& options) {
  call<Arch> op(ctx, "batch_norm_merge", 1);
  op.require(options.training, "training is false, and evaluation has nothing to merge");
  op.reads("gathered", gathered);
  const index_t channels = (larger<index_t>(gathered.cols, count_digits) - count_digits) / 3;
  op.require(gathered.cols == batch_norm_statistics_size(channels),
             "gathered has %lld columns, it must have batch_norm_statistics_size(channels)", gathered.cols);
  batch_norm_checks check(op, {0, channels, 0}, false, "gathered");
  declare_conclusions(op, check, options);
  const gathered_statistics ranks{gathered.data, gathered.rows, gathered.stride, channels};
  if (op.ready()) launch_channel_totals(op, channels, ranks, conclusions_of(options));
  return op.result();
}

/// `batch_norm` and `batch_norm_apply`. Without a residual, `Residual` is `X`.
template <class X, class W, class B, class Y, class Residual, bool HasResidual>
struct batch_norm_call {
  static constexpr bool in_planes = is_planes<X>;

  X x;
  vector_view<const parameter_t<W>> weight;
  vector_view<const parameter_t<B>> bias;
  Y y;
  Residual residual;
  batch_norm_options options;

  template <class Arch>
  static constexpr bool is_valid() {
    if constexpr (require_one_layout<Arch, X, Y, Residual>()) {
      return require_parameters<Arch, W, B>();
    } else {
      return false;
    }
  }

  template <class Arch>
  [[nodiscard]] std::size_t workspace_bytes(const basic_context<Arch>& ctx) const {
    workspace_claims claims;
    if constexpr (is_valid<Arch>()) {
      if (options.training && fits_channel_plan(shape(), in_planes)) claim(claims, facts_of(ctx));
    }
    return claims.needed();
  }

  template <class Arch>
  status run(const basic_context<Arch>& ctx) const {
    call<Arch> op(ctx, "batch_norm", 1);
    if constexpr (is_valid<Arch>()) {
      batch_norm_checks check = declare(op);
      if (options.training) {
        train(op, check);
      } else {
        evaluate(op, check);
      }
    }
    return op.result();
  }

  template <class Arch>
  status apply(const basic_context<Arch>& ctx) const {
    call<Arch> op(ctx, "batch_norm_apply", 1);
    if constexpr (is_valid<Arch>()) {
      op.require(options.training, "training is false; evaluation needs no stages, and is batch_norm");
      batch_norm_checks check = declare(op);
      check.per_channel("mean", as_const(options.mean));
      check.per_channel("rstd", as_const(options.rstd));
      normalize(op, options.mean.data, options.rstd.data);
    }
    return op.result();
  }

 protected:  // the synchronized call in dist/ has the same steps around a collective
  struct scratch {
    float* partials;
    float* mean;
    float* rstd;
  };

  [[nodiscard]] plane_extents shape() const { return as_planes(x).shape; }

  scratch claim(workspace_claims& claims, const device_facts& facts) const {
    return {claim_channel_partials<in_planes>(claims, facts, statistics_of(x)), claims.take<float>(shape().channels),
            claims.take<float>(shape().channels)};
  }

  batch_norm_checks declare(call_checks& op) const {
    static_assert(!std::is_const_v<std::remove_pointer_t<decltype(y.data)>>,
                  "fusedops: an output must be a view of non-const elements");
    batch_norm_checks check(op, shape(), in_planes);
    check.tensor("x", as_const(x));
    if constexpr (HasResidual) check.tensor("residual", as_const(residual));
    check.tensor("y", y);
    check.optional_per_channel("weight", weight);
    check.optional_per_channel("bias", bias);
    return check;
  }

  template <class Arch>
  void train(call<Arch>& op, batch_norm_checks& check) const {
    declare_conclusions(op, check, options);
    if (!op.ok()) return;
    workspace_claims claims = op.claims();
    const scratch room = claim(claims, op.facts());
    op.uses_workspace(claims.needed());
    conclude_statistics finish = conclusions_of(options);
    if (finish.mean == nullptr) finish.mean = room.mean;
    if (finish.rstd == nullptr) finish.rstd = room.rstd;
    launch_channel_sums<in_planes>(op, statistics_of(x), room.partials, finish);
    normalize(op, finish.mean, finish.rstd);
  }

  template <class Arch>
  void evaluate(call<Arch>& op, batch_norm_checks& check) const {
    check.per_channel("running_mean", as_const(options.running_mean));
    check.per_channel("running_var", as_const(options.running_var));
    check.optional_per_channel("mean", options.mean);
    check.optional_per_channel("rstd", options.rstd);
    op.in_range("eps", options.eps, 0, FLT_MAX);
    if (op.ready() && (is_given(options.mean) || is_given(options.rstd))) {
      using kernel = save_running_statistics_kernel;
      const kernel save{options.running_mean.data, options.running_var.data, options.mean.data,
                        options.rstd.data,         shape().channels,         options.eps};
      const launch_shape grid{ceil_div(save.channels, kernel::max_threads), kernel::max_threads};
      op.launch(grid, save);
    }
    normalize(op, options.running_mean.data, options.running_var.data);
  }

  template <class Arch>
  void normalize(call<Arch>& op, const float* mean, const float* spread) const {
    const batch_norm_formula<typename X::value_type, parameter_t<W>, parameter_t<B>, typename Y::value_type,
                             typename Residual::value_type, HasResidual>
        formula{as_planes(x), as_planes(residual), as_planes(y), {weight.data, bias.data}, mean, spread,
                options.eps,  options.training,    options.relu};
    launch_channel_map<in_planes>(op, formula);
  }
};

template <class X, class W, class B, class Y>
batch_norm_call<X, W, B, Y, X, false> bind_batch_norm(const X& x, const W& weight, const B& bias, const Y& y,
                                                      const batch_norm_options& options) {
  return {x, weight, bias, y, x, options};
}

template <class X, class W, class B, class Y, class Residual>
batch_norm_call<X, W, B, Y, Residual, true> bind_batch_norm(const X& x, const W& weight, const B& bias,
                                                            const output_plus_residual<Y, Residual>& y,
                                                            const batch_norm_options& options) {
  return {x, weight, bias, y.y, y.residual, options};
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
