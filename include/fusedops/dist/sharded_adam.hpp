// Adam and AdamW for data-parallel ranks, each of which updates its shard.
#pragma once

#include "../ops/optim/adam.hpp"
#include "../ops/optim/adamw.hpp"
#include "optimizer_shard.hpp"

FUSEDOPS_BEGIN_NAMESPACE

namespace FUSEDOPS_DETAIL {

/// Not `sharded_step` around the public op, which would check its options only after the collectives.
template <bool Decoupled, class Arch, class Communicator, class Shard, class Options>
status take_sharded_adam_step(const basic_context<Arch>& ctx, const Communicator& ranks, const char* name, Shard& shard,
                              std::int64_t* step, const Options& options) {
  shard_call op(ctx, ranks, name, optimizer_shard_access::contents(shard));
  if (!op.ok()) return op.result();
  const adam_rule<Decoupled> rule(options);
  const step_options common = op.common_control(options.control, 2);
  const auto grads = shard.grads();
  step_call<Arch> optimizer(op, "grads", table_of(grads));
  optimizer.start(rule, step, common);
  op.agree(options.control);
  optimizer.update(rule, grads, shard.masters(), shard.state(0), shard.state(1));
  return optimizer.finish();
}

}  // namespace detail

/// One step of `adam` on the shard, whose states 0 and 1 are exp_avg and exp_avg_sq. The reductions and the control are
/// as in `sharded_step`. Each rank has a `step` of its own, and the same options. `gather_parameters` comes next.
///
/// Fails, and starts nothing, on a shard of fewer than two states, and on all that `adam` refuses.
template <class Arch, class Communicator, class Param, class Grad, class Wire>
FUSEDOPS_HIDDEN status sharded_adam(const basic_context<Arch>& ctx, const Communicator& ranks,
                                    optimizer_shard<Param, Grad, Wire>& shard, std::int64_t* step,
                                    const adam_options& options = {}) {
  return detail::take_sharded_adam_step<false>(ctx, ranks, "sharded_adam", shard, step, options);
}

/// The same for `adamw`.
template <class Arch, class Communicator, class Param, class Grad, class Wire>
FUSEDOPS_HIDDEN status sharded_adamw(const basic_context<Arch>& ctx, const Communicator& ranks,
                                     optimizer_shard<Param, Grad, Wire>& shard, std::int64_t* step,
                                     const adamw_options& options = {}) {
  return detail::take_sharded_adam_step<true>(ctx, ranks, "sharded_adamw", shard, step, options);
}

FUSEDOPS_END_NAMESPACE
