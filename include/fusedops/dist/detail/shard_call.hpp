// One call on an `optimizer_shard`: its checks, the buckets' collectives, and the order between the two streams.
//
//   reduce   grads -> staging (scaled, in the wire's dtype) -> reduce-scatter -> the shard's gradients
//   gather   the shard's masters -> staging (rounded) -> all-gather in place -> params
//
// Both run in the second stream, after all that the context's stream has got so far. A step waits for the whole of the
// second stream, so it never writes masters that a gather still reads, and the next backward finds its gradients free.
#pragma once

#include "../../ops/multi_tensor/l2_norm.hpp"
#include "../../ops/multi_tensor/scale_tensors.hpp"
#include "../../ops/optim/step_options.hpp"
#include "rank_call.hpp"
#include "shard_contents.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// The flag travels with the norm, which saves a collective.
struct cast_vote_kernel {
  shard_verdict* verdict;
  const std::int32_t* skip;

  FUSEDOPS_DEVICE void operator()(index_t /*block*/) const { verdict->sums[1] = skip != nullptr && *skip != 0 ? 1 : 0; }
};

struct count_votes_kernel {
  shard_verdict* verdict;
  bool skip_nonfinite;

  FUSEDOPS_DEVICE void operator()(index_t /*block*/) const {
    verdict->grad_norm = sqrtf(verdict->sums[0]);
    verdict->skipped = verdict->sums[1] != 0 || (skip_nonfinite && !is_finite(verdict->sums[0])) ? 1 : 0;
  }
};

template <class Contents>
void check_shard(call_checks& op, const Contents* shard, int device) {
  op.require(shard != nullptr, "shard was not built by make_optimizer_shard");
  if (shard != nullptr && shard->device != device) {
    op.fail(status_code::wrong_device, "shard is on device %d, the context is for device %d", shard->device, device);
  }
}

inline void check_bucket(call_checks& op, int bucket, int count) {
  op.require(bucket >= 0 && bucket < count, "bucket is %d, the shard has %d buckets", bucket, count);
}

template <class Arch>
void record_event(call<Arch>& op, const stream_event& event, stream_t stream) {
  if (const char* problem = op.ready() ? event.record(stream) : nullptr) {
    op.fail(status_code::launch_failed, "%s", problem);
  }
}

template <class Arch>
void await_event(call<Arch>& op, const stream_event& event, stream_t stream) {
  if (const char* problem = op.ready() ? event.hold_up(stream) : nullptr) {
    op.fail(status_code::launch_failed, "%s", problem);
  }
}

/// Unless the call is `ok` after its constructor, there may be no shard, and no other member may be used.
template <class Arch, class Communicator, class Param, class Grad, class Wire>
class shard_call : public rank_call<Arch, Communicator> {
 public:
  shard_call(const basic_context<Arch>& ctx, const Communicator& ranks, const char* op,
             const std::unique_ptr<shard_contents<Param, Grad, Wire>>& shard)
      : rank_call<Arch, Communicator>(ctx, ranks, op, 1),
        ranks_(ranks),
        shard_(shard.get()),
        second_(shard != nullptr && shard->stream != stream_t{} ? shard->stream : ctx.stream()) {
    check_shard(*this, shard_, ctx.device());
    if (shard_ == nullptr) return;
    this->require(ranks.rank() == shard_->rank && ranks.size() == shard_->ranks,
                  "shard is of rank %d of %d, the communicator has the rank %d of %d", shard_->rank, shard_->ranks,
                  ranks.rank(), ranks.size());
  }

  void reduce(int bucket) {
    check_bucket(*this, bucket, shard_->bucket_count);
    order(this->context(), second_);
    if (!this->ok()) return;
    enqueue_reduction(shard_->buckets[bucket]);
    shard_->buckets[bucket].is_reduced = this->ok();
  }

  void gather() {
    order(this->context(), second_);
    auto* staged = reinterpret_cast<Param*>(shard_->staging);
    for (int i = 0; i < shard_->bucket_count; ++i) {
      const auto& each = shard_->buckets[i];
      const index_t part = each.span.part;
      this->run([&] { return scale_tensors(second_, each.masters, 1, each.staged_masters); });
      this->run([&] {
        return ranks_.all_gather(second_.stream(), staged + shard_->rank * part, staged, part * bytes_of<Param>);
      });
      this->run([&] { return scale_tensors(second_, each.staged_params, 1, each.params); });
      if (has_two_streams()) record_event(*this, each.gathered, second_.stream());
    }
    if (has_two_streams() && this->ok()) shard_->awaited_buckets = 0;
  }

  /// Declares a step's control, and returns the one under which every rank updates its shard after `agree`.
  step_options common_control(step_options control, int states_needed) {
    this->require(shard_->state_count >= states_needed, "it needs %d states, the shard has %d", states_needed,
                  shard_->state_count);
    this->require(control.grad_norm == nullptr, "grad_norm must be null: the step finds the norm over all ranks");
    if (control.skip != nullptr) this->reads_elements("skip", vector(control.skip, 1));
    control.grad_norm = &shard_->verdict->grad_norm;
    control.grad_norm_is_squared = false;
    control.skip = &shard_->verdict->skipped;
    return control;
  }

  /// Ends the declarations. Reduces the buckets that remain, and leaves the same verdict on every rank.
  void agree(const step_options& control) {
    if (!this->ready()) return;
    order(this->context(), second_);
    for (int i = shard_->bucket_count; i-- > 0;) {
      auto& each = shard_->buckets[i];
      if (!each.is_reduced) enqueue_reduction(each);
      each.is_reduced = false;
    }
    order(second_, this->context());
    shard_->awaited_buckets = shard_->bucket_count;

    shard_verdict* verdict = shard_->verdict;
    basic_context<Arch> with_scratch = this->context();
    with_scratch.set_workspace(shard_->norm_workspace.data, static_cast<std::size_t>(shard_->norm_workspace.size));
    l2_norm_options squares;
    squares.squared = true;
    const launch_shape one_thread{1, 1};
    this->run([&] { return l2_norm(with_scratch, shard_->grads, verdict->sums, squares); });
    this->launch(one_thread, cast_vote_kernel{verdict, control.skip});
    this->all_reduce(vector(verdict->sums, 2));
    this->launch(one_thread, count_votes_kernel{verdict, control.skip_nonfinite});
  }

 private:
  [[nodiscard]] bool has_two_streams() const { return second_.stream() != this->context().stream(); }

  void order(const basic_context<Arch>& earlier, const basic_context<Arch>& later) {
    if (!has_two_streams()) return;
    record_event(*this, shard_->crossing, earlier.stream());
    await_event(*this, shard_->crossing, later.stream());
  }

  void enqueue_reduction(const shard_bucket<Param, Grad, Wire>& each) {
    this->run([&] { return scale_tensors(second_, each.grads, shard_->grad_factor, each.staged_grads); });
    this->run([&] {
      return ranks_.reduce_scatter(second_.stream(), shard_->staging, shard_->reduced + each.span.in_shard,
                                   each.span.part, wire_type_of<Wire>());
    });
  }

  const Communicator& ranks_;
  shard_contents<Param, Grad, Wire>* shard_;
  basic_context<Arch> second_;
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
