// Cross entropy over a split vocabulary, cut where the single GPU's formula reduces its `softmax_sums`:
//
//   1. a team reads this rank's part of a row, and leaves the four sums for the all-gather
//   2. a thread joins one row's sums in rank order, and so every rank gets the same bits. It leaves the loss, and the
//      terms of the row's gradient
//   3. a thread turns a pack of logits into its gradient
//
// The first two both run `cross_entropy_of_row`, with a stand-in for the half that they lack.
#pragma once

#include "../../ops/loss/detail/cross_entropy_formulas.hpp"
#include "../vocab_shard.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// The rule for all classes, and the same as this rank's columns see it.
struct vocab_shard_rule {
  /// Left of every pack. A label of -1 would round to the first one.
  static constexpr index_t elsewhere = -16;

  cross_entropy_rule whole;
  cross_entropy_rule own;
  index_t first;

  vocab_shard_rule(const cross_entropy_options& options, const vocab_shard& shard, index_t cols, std::uint32_t* faults)
      : whole(options, shard.total, faults), own(whole), first(shard.first) {
    own.classes = clamped<index_t>(whole.classes - first, 0, cols);
  }

  FUSEDOPS_DEVICE index_t column_of(index_t label) const {
    return label >= first && label - first < own.classes ? label - first : elsewhere;
  }
};

/// Aligned, so that each takes whole accesses.
struct alignas(16) shard_sums {
  floats<4> sums;
};
struct alignas(16) shard_gradient_terms {
  gradient_terms terms;  ///< its label is a column of this rank
};

/// A team that remembers what it reduced.
struct remembering_team {
  detail::team& threads;
  floats<4> reduced;

  template <class Join>
  FUSEDOPS_DEVICE floats<4> reduce(const floats<4>& own, const floats<4>& empty, Join join) {
    reduced = threads.reduce(own, empty, join);
    return reduced;
  }
};

template <class Input, class Label>
struct shard_sums_formula {
  static constexpr row_needs needs{false, formula_cost::heavy};

  Input input;
  const Label* labels;
  shard_sums* results;
  vocab_shard_rule rule;

  template <class Row>
  FUSEDOPS_DEVICE void operator()(Row& row, detail::team& team) const {
    const index_t index = row.walk().row();
    const index_t label = row.walk().exists() ? static_cast<index_t>(labels[index]) : -1;
    remembering_team threads{team, {}};
    cross_entropy_of_row(row, threads, rule.own, rule.column_of(label), ratio{}, none_t{});
    if (team.is_leader() && row.walk().exists()) results[index] = {threads.reduced};
  }
};

/// One row once the ranks have read it: a row with no columns left, and a team of ranks.
struct gathered_row {
  static constexpr int pack_size = 4;

  const shard_sums* of_first_rank;
  index_t rank_stride;
  int ranks;
  floats<4> reduced;

  template <class Visit>
  FUSEDOPS_DEVICE void first_pass(Visit /*visit*/) const {}

  template <class Join>
  FUSEDOPS_DEVICE floats<4> reduce(const floats<4>& /*own*/, const floats<4>& empty, Join join) {
    reduced = empty;
    for (int rank = 0; rank < ranks; ++rank) {
      const shard_sums part = of_first_rank[rank * rank_stride];
      reduced = join(reduced, part.sums);
    }
    return reduced;
  }
};

template <class Label>
struct join_shards_kernel {
  static constexpr int max_threads = 128;

  vector_view<const Label> labels;
  const shard_sums* gathered;  ///< [ranks, rows]
  int ranks;
  float* row_losses;
  float* logsumexp;             ///< or null
  shard_gradient_terms* terms;  ///< or null
  vocab_shard_rule rule;
  gradient_scale scale;

  FUSEDOPS_DEVICE void operator()(index_t block) const {
    const index_t row = block * max_threads + device::thread_index();
    if (row >= labels.size) return;
    const auto label = static_cast<index_t>(labels.data[row]);
    gathered_row parts{gathered + row, labels.size, ranks, {}};
    const row_loss result = cross_entropy_of_row(parts, parts, rule.whole, label, ratio{}, none_t{});
    row_losses[row] = result.loss;
    if (logsumexp != nullptr) logsumexp[row] = result.logsumexp;
    rule.whole.report_if_bad(label);
    if (terms == nullptr) return;
    gradient_terms own =
        rule.whole.terms_for(label, scale.load().get(), result.logsumexp, parts.reduced[softmax_sums::top],
                             fast_reciprocal(parts.reduced[softmax_sums::exp_sum]));
    own.label = rule.column_of(label);
    terms[row] = {own};
  }
};

/// Backward's second step, from what forward saved. As a kernel of its own it also reports a bad label on a rank that
/// has no columns.
template <class Label>
struct saved_shard_terms_kernel {
  static constexpr int max_threads = 128;

  vector_view<const Label> labels;
  const float* logsumexp;
  vector_view<const float> dloss;  ///< one value, or one for each row
  shard_gradient_terms* terms;
  vocab_shard_rule rule;
  gradient_scale scale;

  FUSEDOPS_DEVICE void operator()(index_t block) const {
    const index_t row = block * max_threads + device::thread_index();
    if (row >= labels.size) return;
    const auto label = static_cast<index_t>(labels.data[row]);
    gradient_terms own = saved_terms(rule.whole, row, label, logsumexp, dloss, scale);
    own.label = rule.column_of(label);
    terms[row] = {own};
    rule.whole.report_if_bad(label);
  }
};

/// `IsReread` if the same call has read the logits before.
template <class Input, class Output, bool IsReread>
struct shard_gradient_formula {
  static constexpr int pack_size = input_pack_size<Input>;
  static constexpr int lines = 1;

  Input logits;
  const shard_gradient_terms* terms;
  Output dlogits;
  cross_entropy_rule rule;

  template <class Place>
  FUSEDOPS_DEVICE void operator()(const Place& place) const {
    const auto at = place.at(0);
    const std::conditional_t<IsReread, reread_site<typename Place::site>, typename Place::site> reading{at};
    const auto loaded = start_load(logits, reading);
    const shard_gradient_terms row = terms[at.count > 0 ? at.row : 0];
    dlogits.store(at, rule.gradient(row.terms, true, at.col, finish_load(logits, reading, loaded)));
  }
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
