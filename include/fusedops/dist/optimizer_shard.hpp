// One rank's share of a data-parallel optimizer: every rank has the whole model, but only its own pieces of the fp32
// masters and the states. sharded_adam.hpp and sharded_lamb.hpp take steps on it, and `sharded_step` takes any other.
//
// A call fails, and starts nothing, on a shard that was not built, or that is another device's or another rank's.
#pragma once

#include <utility>

#include "detail/shard_call.hpp"
#include "detail/shard_setup.hpp"

FUSEDOPS_BEGIN_NAMESPACE

template <class Param, class Grad>
struct sharded_tensor {
  vector_view<Param> param;
  vector_view<const Grad> grad;  ///< this rank's own, which is only read
  int bucket = 0;                ///< 0 for the first tensor, and then the one before it or the next
};

struct optimizer_shard_options {
  stream_t stream = {};  ///< for the buckets, so that they overlap with compute. If null, they use the context's.
  bool mean = true;      ///< of the ranks' gradients, and not their sum
  int states = 2;        ///< up to 6
};

/// The elements [first, first + master.size) of a tensor, in device memory. There may be none.
struct optimizer_piece {
  index_t first = 0;
  vector_view<float> master;
  vector_view<float> states[detail::most_shard_states];  ///< empty beyond the shard's own
};

/// A handle that `make_optimizer_shard` fills. It can be moved, and stays valid while the tensors and the storage do.
/// Gradients travel, and are added, as `Wire`. All calls on it must have the same stream in their context.
template <class Param, class Grad, class Wire = Grad>
class optimizer_shard {
 public:
  // Each list has this rank's piece of every tensor. One that does not exist is not built, so ops refuse it.

  /// Summed or averaged over the ranks, as of the last step.
  [[nodiscard]] tensor_list<const Wire> grads() const {
    return contents_ ? contents_->grads : tensor_list<const Wire>();
  }
  [[nodiscard]] tensor_list<float> masters() const { return contents_ ? contents_->masters : tensor_list<float>(); }
  [[nodiscard]] tensor_list<float> state(int index) const {
    return contents_ && index >= 0 && index < contents_->state_count ? contents_->states[index] : tensor_list<float>();
  }

  /// For checkpoints. Over all ranks, the pieces of a tensor hold each of its elements once.
  [[nodiscard]] optimizer_piece piece(int tensor) const {
    optimizer_piece own;
    if (tensor < 0 || tensor >= masters().count()) return own;
    own.first = contents_->places[tensor].first;
    own.master = contents_->piece_of(0, tensor);
    for (int i = 0; i < contents_->state_count; ++i) own.states[i] = contents_->piece_of(1 + i, tensor);
    return own;
  }

  // On the device. Each step leaves the same values on all ranks.

  /// The L2 norm of all the reduced gradients, with the loss scale in them and before clipping.
  [[nodiscard]] const float* grad_norm() const { return contents_ ? &contents_->verdict->grad_norm : nullptr; }
  /// 1 if the step was skipped, and else 0.
  [[nodiscard]] const std::int32_t* skipped() const { return contents_ ? &contents_->verdict->skipped : nullptr; }

 private:
  friend struct detail::optimizer_shard_access;

  std::unique_ptr<detail::shard_contents<Param, Grad, Wire>> contents_;
};

/// The device bytes that `make_optimizer_shard` needs on this rank, at any alignment. 0 if it would refuse the sizes.
template <class Communicator, class Param, class Grad, class Wire>
FUSEDOPS_HIDDEN std::size_t optimizer_shard_bytes(const Communicator& ranks, const sharded_tensor<Param, Grad>* tensors,
                                                  std::size_t count,
                                                  const optimizer_shard<Param, Grad, Wire>& /*shard*/,
                                                  const optimizer_shard_options& options = {}) {
  detail::call_checks op("optimizer_shard_bytes", 1);
  detail::check_shard_sizes(op, tensors, count, options.states);
  if (!op.ok() || ranks.size() < 1) return 0;
  detail::shard_contents<Param, Grad, Wire> counted;
  counted.rank = ranks.rank();
  counted.ranks = ranks.size();
  counted.state_count = options.states;
  detail::workspace_claims claims;
  detail::claim_shard_storage(claims, tensors, static_cast<int>(count), counted);
  return claims.needed();
}

/// Makes `shard` this rank's share of `count` tensors, in `storage`. Its masters start as the parameters, and its
/// states as zeros. `tensors` is a host array, with the same sizes and buckets on every rank, and is free again on
/// return. This is the one call that allocates: host memory and events. It does not communicate.
///
/// Fails, with `shard` and `storage` unchanged, on sizes that differ, buckets out of order, null or foreign pointers,
/// parameters that overlap each other, tensors that overlap the storage, or short storage.
template <class Arch, class Communicator, class Param, class Grad, class Wire>
FUSEDOPS_HIDDEN status make_optimizer_shard(const basic_context<Arch>& ctx, const Communicator& ranks,
                                            const sharded_tensor<Param, Grad>* tensors, std::size_t count,
                                            void* storage, std::size_t storage_bytes,
                                            optimizer_shard<Param, Grad, Wire>& shard,
                                            const optimizer_shard_options& options = {}) {
  if constexpr (detail::require_support<op::multi_tensor, Arch, Param, Grad, Wire>()) {
    using contents = detail::shard_contents<Param, Grad, Wire>;
    detail::rank_call op(ctx, ranks, "make_optimizer_shard", 1);
    detail::check_shard_sizes(op, tensors, count, options.states);
    if (!op.ok()) return op.result();
    const std::size_t needed = optimizer_shard_bytes(ranks, tensors, count, shard, options);
    op.require(storage_bytes >= needed, "storage has %zu bytes, this rank needs %zu", storage_bytes, needed);
    const auto memory = vector(static_cast<char*>(storage), static_cast<index_t>(needed));
    op.writes_elements("storage", memory);
    std::unique_ptr<contents> made(new (std::nothrow) contents);
    if (made == nullptr) op.fail(status_code::launch_failed, "the host has no memory");
    if (!op.ready()) return op.result();

    made->rank = ranks.rank();
    made->ranks = ranks.size();
    made->device = ctx.device();
    made->stream = options.stream;
    made->grad_factor = options.mean ? 1.0 / ranks.size() : 1;
    made->state_count = options.states;
    detail::workspace_claims claims(storage, needed);
    char* tables = detail::claim_shard_storage(claims, tensors, static_cast<int>(count), *made);
    detail::shard_builder(op, tensors, static_cast<int>(count), *made, tables).build(memory);
    if (op.ok()) detail::optimizer_shard_access::contents(shard) = std::move(made);
    return op.result();
  } else {
    return {};
  }
}

/// Starts the reduce-scatter of a bucket whose gradients the context's stream has finished. They must then stay as they
/// are until the step, which reduces all buckets that have not had this call since the step before.
template <class Arch, class Communicator, class Param, class Grad, class Wire>
FUSEDOPS_HIDDEN status reduce_gradients(const basic_context<Arch>& ctx, const Communicator& ranks,
                                        optimizer_shard<Param, Grad, Wire>& shard, int bucket) {
  detail::shard_call op(ctx, ranks, "reduce_gradients", detail::optimizer_shard_access::contents(shard));
  if (op.ok()) op.reduce(bucket);
  return op.result();
}

/// A step of any optimizer that treats each element by itself. It finishes the reductions, and the ranks agree on the
/// norm and on skipping. Then `update(common)` must run the optimizer on the shard's lists, with `common` as its
/// control, and return its status. `control.grad_norm` must be null, and `control.skip` is this rank's own flag.
template <class Arch, class Communicator, class Param, class Grad, class Wire, class Update>
FUSEDOPS_HIDDEN status sharded_step(const basic_context<Arch>& ctx, const Communicator& ranks,
                                    optimizer_shard<Param, Grad, Wire>& shard, Update update,
                                    const step_options& control = {}) {
  detail::shard_call op(ctx, ranks, "sharded_step", detail::optimizer_shard_access::contents(shard));
  if (!op.ok()) return op.result();
  const step_options common = op.common_control(control, 0);
  op.agree(control);
  op.run([&] { return update(common); });
  return op.result();
}

/// Starts to give every rank's parameters the masters of all ranks, rounded, from the first bucket to the last. With a
/// second stream, a bucket's parameters may be used only after `await_parameters`.
template <class Arch, class Communicator, class Param, class Grad, class Wire>
FUSEDOPS_HIDDEN status gather_parameters(const basic_context<Arch>& ctx, const Communicator& ranks,
                                         optimizer_shard<Param, Grad, Wire>& shard) {
  detail::shard_call op(ctx, ranks, "gather_parameters", detail::optimizer_shard_access::contents(shard));
  if (op.ok()) op.gather();
  return op.result();
}

/// Makes the context's stream, but not the host, wait for the parameters of `bucket` and of all buckets before it.
/// It does nothing if the stream has waited for them already.
template <class Arch, class Param, class Grad, class Wire>
FUSEDOPS_HIDDEN status await_parameters(const basic_context<Arch>& ctx, optimizer_shard<Param, Grad, Wire>& shard,
                                        int bucket) {
  auto* own = detail::optimizer_shard_access::contents(shard).get();
  detail::call op(ctx, "await_parameters", 1);
  detail::check_shard(op, own, ctx.device());
  if (op.ok()) detail::check_bucket(op, bucket, own->bucket_count);
  if (!op.ok() || bucket < own->awaited_buckets) return op.result();
  detail::await_event(op, own->buckets[bucket].gathered, ctx.stream());
  if (op.ok()) own->awaited_buckets = bucket + 1;
  return op.result();
}

/// The same for all buckets.
template <class Arch, class Param, class Grad, class Wire>
FUSEDOPS_HIDDEN status await_parameters(const basic_context<Arch>& ctx, optimizer_shard<Param, Grad, Wire>& shard) {
  const auto& own = detail::optimizer_shard_access::contents(shard);
  return await_parameters(ctx, shard, own != nullptr ? own->bucket_count - 1 : 0);
}

FUSEDOPS_END_NAMESPACE
