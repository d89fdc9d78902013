// Batch norm's calls with a collective between their passes. Evaluation has none.
#pragma once

#include "../../ops/batch_norm/detail/backward_calls.hpp"
#include "../../ops/batch_norm/detail/forward_calls.hpp"
#include "rank_call.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// `Local` is a `batch_norm_call`.
template <class Local>
class sync_batch_norm_call : Local {
 public:
  explicit sync_batch_norm_call(const Local& local) : Local(local) {}

  template <class Arch>
  [[nodiscard]] std::size_t bytes_across(const basic_context<Arch>& ctx, int ranks) const {
    workspace_claims claims;
    if constexpr (Local::template is_valid<Arch>()) {
      if (this->options.training && fits_channel_plan(this->shape(), Local::in_planes)) {
        this->claim(claims, facts_of(ctx));
        claim_gathered(claims, ranks);
      }
    }
    return claims.needed();
  }

  template <class Arch, class Communicator>
  status run_across(const basic_context<Arch>& ctx, const Communicator& ranks) const {
    rank_call op(ctx, ranks, "sync_batch_norm", 1);
    if constexpr (Local::template is_valid<Arch>()) {
      batch_norm_checks check = this->declare(op);
      if (this->options.training) {
        train_across(op, check);
      } else {
        this->evaluate(op, check);
      }
    }
    return op.result();
  }

 private:
  float* claim_gathered(workspace_claims& claims, int ranks) const {
    return claims.take<float>(ranks * batch_norm_statistics_size(this->shape().channels));
  }

  template <class Call>
  void train_across(Call& op, batch_norm_checks& check) const {
    declare_conclusions(op, check, this->options);
    if (!op.ok()) return;
    workspace_claims claims = op.claims();
    const auto room = this->claim(claims, op.facts());
    float* gathered = claim_gathered(claims, op.size());
    op.uses_workspace(claims.needed());
    if (!op.ready()) return;

    const plane_extents all = this->shape();
    const index_t size = batch_norm_statistics_size(all.channels);
    float* own = gathered + op.rank() * size;
    launch_channel_sums<Local::in_planes>(op, statistics_of(this->x), room.partials,
                                          leave_statistics{{own, all.channels}, all.batch * all.size});
    op.all_gather(vector(own, size), gathered);

    conclude_statistics finish = conclusions_of(this->options);
    if (finish.mean == nullptr) finish.mean = room.mean;
    if (finish.rstd == nullptr) finish.rstd = room.rstd;
    launch_channel_totals(op, all.channels, gathered_statistics{gathered, op.size(), size, all.channels}, finish);
    this->normalize(op, finish.mean, finish.rstd);
  }
};

/// `Local` is a `batch_norm_backward_call`, and its workspace serves.
template <class Local>
class sync_batch_norm_backward_call : Local {
 public:
  explicit sync_batch_norm_backward_call(const Local& local) : Local(local) {}

  template <class Arch, class Communicator, class DX, class DW, class DB>
  status run_across(const basic_context<Arch>& ctx, const Communicator& ranks, const DX& dx, const DW& dweight,
                    const DB& dbias) const {
    rank_call op(ctx, ranks, "sync_batch_norm_backward", 1);
    if constexpr (Local::template is_valid<Arch, DX, DW, DB>()) {
      const auto gradients = Local::results(dweight, dbias);
      batch_norm_checks check = this->declare_first_pass(op, gradients);
      check.tensor("dx", Local::written(dx));
      float* sums = nullptr;
      if (op.ok() && this->needs_sums(gradients)) {
        workspace_claims claims = op.claims();
        float* partials = this->claim_partials(claims, op.facts());
        sums = this->claim_sums(claims);
        op.uses_workspace(claims.needed());
        this->first_pass(op, partials, sums, gradients);
        if (this->options.training) op.all_reduce(vector(sums, batch_norm_backward_sums_size(this->shape().channels)));
      }
      this->second_pass(op, sums, dx);
    }
    return op.result();
  }
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
