// LAMB for data-parallel ranks, each of which updates its shard with the norms of the whole tensors.
#pragma once

#include "../ops/optim/lamb.hpp"
#include "optimizer_shard.hpp"

FUSEDOPS_BEGIN_NAMESPACE

namespace FUSEDOPS_DETAIL {

template <class Shard>
measuring_plan<2> sharded_lamb_plan(const Shard& shard) {
  return lamb_plan(true, shard.grads(), shard.masters(), shard.state(0), shard.state(1));
}

}  // namespace detail

/// One step of `lamb` on the shard, whose states 0 and 1 are exp_avg and exp_avg_sq. The reductions and the control are
/// as in `sharded_step`. Each rank has a `step` of its own, and the same options. `gather_parameters` comes next.
/// It needs a workspace.
///
/// Fails, and starts nothing, on a shard of fewer than two states, and on all that `lamb` refuses.
template <class Arch, class Communicator, class Param, class Grad, class Wire>
FUSEDOPS_HIDDEN status sharded_lamb(const basic_context<Arch>& ctx, const Communicator& ranks,
                                    optimizer_shard<Param, Grad, Wire>& shard, std::int64_t* step,
                                    const lamb_options& options = {}) {
  using detail::for_reading;
  detail::shard_call op(ctx, ranks, "sharded_lamb", detail::optimizer_shard_access::contents(shard));
  if (!op.ok()) return op.result();
  const detail::lamb_settings settings(options);
  const auto plan = detail::sharded_lamb_plan(shard);
  const step_options common = op.common_control(options.control, 2);
  const auto grads = shard.grads();
  detail::step_call<Arch> optimizer(op, "grads", detail::table_of(grads));
  op.uses_workspace(plan.workspace.bytes());
  optimizer.start(settings, step, common);

  op.agree(options.control);
  auto* squares = op.template scratch<float>(plan.totals);
  optimizer.update_and_measure(detail::lamb_moments_rule{settings}, detail::lamb_measure{settings}, plan,
                               detail::store_pairs{squares}, grads, for_reading(shard.masters()), shard.state(0),
                               shard.state(1));
  op.all_reduce(vector(squares, index_t{2} * grads.count()));
  optimizer.update_without_grads(detail::lamb_apply_rule{settings, squares}, shard.masters(),
                                 for_reading(shard.state(0)), for_reading(shard.state(1)));
  return optimizer.finish();
}

template <class Arch, class Communicator, class Param, class Grad, class Wire>
FUSEDOPS_HIDDEN std::size_t sharded_lamb_workspace_bytes(const basic_context<Arch>& /*ctx*/,
                                                         const Communicator& /*ranks*/,
                                                         const optimizer_shard<Param, Grad, Wire>& shard,
                                                         std::int64_t* /*step*/, const lamb_options& /*options*/ = {}) {
  return detail::sharded_lamb_plan(shard).workspace.bytes();
}

FUSEDOPS_END_NAMESPACE
