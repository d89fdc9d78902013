// Softmax cross entropy where each rank has some of the columns of every row.
//
// The calls are those of ops/loss/cross_entropy.hpp, with its aliasing and errors, and they give its results for the
// whole vocabulary. In all of them:
//   logits, dlogits  [rows, this rank's columns], of which there may be none
//   shard            where those columns lie; it is refused unless they are within its total
//   labels, options  the same on every rank. Labels, `ignore_index` and `num_classes` count over the whole vocabulary.
//
// Every rank gets the same bits in `loss` and `options.logsumexp`, and every rank reports a bad label.
#pragma once

#include "detail/vocab_parallel_calls.hpp"
#include "vocab_shard.hpp"

FUSEDOPS_BEGIN_NAMESPACE

/// The loss alone, from one read of the logits and one all-gather.
template <class Width = any_width, class Arch, class Communicator, class Logits, class Label>
FUSEDOPS_HIDDEN status vocab_parallel_cross_entropy(const basic_context<Arch>& ctx, const Communicator& ranks,
                                                    const Logits& logits, const vocab_shard& shard,
                                                    vector_view<Label> labels, vector_view<float> loss,
                                                    const cross_entropy_options& options = {}) {
  return detail::run_vocab_parallel<Width>(ctx, ranks, "vocab_parallel_cross_entropy", detail::as_input(logits), shard,
                                           detail::as_const(labels), loss, none, options);
}

template <class Arch, class Communicator, class Logits, class Label>
FUSEDOPS_HIDDEN std::size_t vocab_parallel_cross_entropy_workspace_bytes(
    const basic_context<Arch>& /*ctx*/, const Communicator& ranks, const Logits& /*logits*/,
    const vocab_shard& /*shard*/, vector_view<Label> labels, vector_view<float> /*loss*/,
    const cross_entropy_options& options = {}) {
  return detail::vocab_parallel_plan(labels.size, ranks.size(), options.reduction, true, false).workspace.bytes();
}

/// The loss, and this rank's columns of its gradient times `grad_scale`, from two reads and one all-gather.
template <class Width = any_width, class Arch, class Communicator, class Logits, class Label, class DLogits>
FUSEDOPS_HIDDEN status vocab_parallel_cross_entropy_with_grad(const basic_context<Arch>& ctx, const Communicator& ranks,
                                                              const Logits& logits, const vocab_shard& shard,
                                                              vector_view<Label> labels, vector_view<float> loss,
                                                              const DLogits& dlogits,
                                                              const cross_entropy_options& options = {}) {
  return detail::run_vocab_parallel<Width>(ctx, ranks, "vocab_parallel_cross_entropy_with_grad",
                                           detail::as_input(logits), shard, detail::as_const(labels), loss,
                                           detail::as_output(dlogits), options);
}

template <class Arch, class Communicator, class Logits, class Label, class DLogits>
FUSEDOPS_HIDDEN std::size_t vocab_parallel_cross_entropy_with_grad_workspace_bytes(
    const basic_context<Arch>& /*ctx*/, const Communicator& ranks, const Logits& /*logits*/,
    const vocab_shard& /*shard*/, vector_view<Label> labels, vector_view<float> /*loss*/, const DLogits& /*dlogits*/,
    const cross_entropy_options& options = {}) {
  return detail::vocab_parallel_plan(labels.size, ranks.size(), options.reduction, true, true).workspace.bytes();
}

/// The gradient alone, from the `logsumexp` that forward saved. It makes no collective.
template <class Width = any_width, class Arch, class Communicator, class Logits, class Label, class DLogits>
FUSEDOPS_HIDDEN status vocab_parallel_cross_entropy_backward(const basic_context<Arch>& ctx, const Communicator& ranks,
                                                             vector_view<const float> dloss, const Logits& logits,
                                                             const vocab_shard& shard, vector_view<Label> labels,
                                                             vector_view<const float> logsumexp, const DLogits& dlogits,
                                                             const cross_entropy_options& options = {}) {
  return detail::run_vocab_parallel_backward<Width>(ctx, ranks, dloss, detail::as_input(logits), shard,
                                                    detail::as_const(labels), logsumexp, detail::as_output(dlogits),
                                                    options);
}

template <class Arch, class Communicator, class Logits, class Label, class DLogits>
FUSEDOPS_HIDDEN std::size_t vocab_parallel_cross_entropy_backward_workspace_bytes(
    const basic_context<Arch>& /*ctx*/, const Communicator& ranks, vector_view<const float> /*dloss*/,
    const Logits& /*logits*/, const vocab_shard& /*shard*/, vector_view<Label> labels,
    vector_view<const float> /*logsumexp*/, const DLogits& /*dlogits*/, const cross_entropy_options& options = {}) {
  return detail::vocab_parallel_plan(labels.size, ranks.size(), options.reduction, false, true).workspace.bytes();
}

FUSEDOPS_END_NAMESPACE
