// With z the (capped) logits of V classes, L = logsumexp(z), label t, smoothing e and z-loss weight w:
//
//   loss = L - (1 - e) z[t] - e mean(z) + w L^2
//   dz   = exp(z - L) (1 + 2 w L) - e / V - (1 - e) [j = t]          dlogit = dz (1 - (z / cap)^2)
//
// A team owns a row. Its first pass keeps a running maximum and a sum relative to it, so that one read and one
// reduction give L. The gradient is a second pass over the kept row, or an element-wise kernel from a saved L.
#pragma once

#include "../../../device/elementwise.hpp"
#include "../../../device/math.hpp"
#include "../../../device/rows/row_kernel.hpp"
#include "cross_entropy_rule.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// Tells the few packs of a row that hold the label or padding, or all if an option needs it, from the plain ones.
/// These kernels are close to the instruction limit, so a plain pack must get past every rare case with one test.
template <int Size>
struct rare_packs {
  int label_pack;
  int first_pack;

  /// A bad label may match any pack, which does no harm.
  FUSEDOPS_DEVICE rare_packs(index_t label, index_t first_col)
      : label_pack(kept(static_cast<int>(label / Size))), first_pack(kept(static_cast<int>(first_col / Size))) {}

  FUSEDOPS_DEVICE bool include(int pack) const { return pack == label_pack || pack >= first_pack; }
};

/// Divided only when needed, so that nothing waits for its two loads before the row's own are issued.
struct ratio {
  float dividend, divisor;

  FUSEDOPS_DEVICE float get() const { return divide(dividend, divisor); }
};

struct row_loss {
  float loss, logsumexp;
};

/// The four numbers that a team reduces.
namespace softmax_sums {
enum : std::uint8_t { top, exp_sum, logit_sum, label_logit };
}  // namespace softmax_sums

/// `Output` is `none_t` for the loss alone. Every thread of the team gets the result. Of `Team` it needs only
/// `reduce`, so the ranks that share a vocabulary can stand in for threads.
template <class Row, class Team, class Output>
FUSEDOPS_DEVICE row_loss cross_entropy_of_row(Row& row, Team& team, const cross_entropy_rule& rule, index_t label,
                                              [[maybe_unused]] ratio upstream, [[maybe_unused]] const Output& dlogits) {
  constexpr int size = Row::pack_size;
  using namespace softmax_sums;
  // The maximum starts finite, so that logits of -inf give exp(-inf), and never -inf minus -inf.
  const floats<4> empty{{-FLT_MAX, 0, 0, 0}};
  floats<4> own = empty;

  const rare_packs<size> rare(label, rule.cap > 0 || rule.smoothing > 0 ? 0 : rule.classes);
  row.first_pass([&](const auto& at, floats<size> z) {
    if (rare.include(at.pack)) {
      rule.apply_cap(z);
      const bool has_padding = at.col + size > rule.classes;
      if (has_padding) fill_from(z, rule.classes_from<size>(at.col), 0);
      FUSEDOPS_UNROLL
      for (int i = 0; i < size; ++i) own[logit_sum] += z[i];
      if (has_padding || at.pack == rare.label_pack) {
        fill_from(z, rule.classes_from<size>(at.col), -infinity());
        const int place = at.pack == rare.label_pack ? static_cast<int>(label & (size - 1)) : -1;
        FUSEDOPS_UNROLL
        for (int i = 0; i < size; ++i) own[label_logit] = i == place ? z[i] : own[label_logit];
      }
    }
    float new_top = own[top];
    FUSEDOPS_UNROLL
    for (int i = 0; i < size; ++i) new_top = fmaxf(new_top, z[i]);  // drops NaN, which still reaches the sum
    float sum = 0;
    FUSEDOPS_UNROLL
    for (int i = 0; i < size; ++i) sum += fast_exp(z[i] - new_top);
    own[exp_sum] = multiply_add(own[exp_sum], fast_exp(own[top] - new_top), sum);
    own[top] = new_top;
  });

  const floats<4> all = team.reduce(own, empty, [](const floats<4>& a, const floats<4>& b) {
    const bool a_leads = a[top] > b[top];
    const float lead = a_leads ? a[top] : b[top];
    const float rescale = fast_exp((a_leads ? b[top] : a[top]) - lead);
    return floats<4>{{lead, multiply_add(a_leads ? b[exp_sum] : a[exp_sum], rescale, a_leads ? a[exp_sum] : b[exp_sum]),
                      a[logit_sum] + b[logit_sum], a[label_logit] + b[label_logit]}};
  });

  const float log_sum = logf(all[exp_sum]);
  const float logsumexp = all[top] + log_sum;
  if constexpr (!std::is_same_v<Output, none_t>) {
    const gradient_terms terms =
        rule.terms_for(label, upstream.get(), logsumexp, all[top], fast_reciprocal(all[exp_sum]));
    const rare_packs<size> rare_gradients(label, rule.cap > 0 || terms.is_ignored ? 0 : rule.classes);
    row.output_pass(dlogits, [&](const auto& at, const floats<size>& z) {
      return rule.gradient(terms, rare_gradients.include(at.pack), at.col, z);
    });
  }

  // Relative to the maximum, so that a large common offset cancels exactly. Only smoothing's sum is absolute.
  float loss = multiply_add(1 - rule.smoothing, all[top] - all[label_logit], log_sum);
  if (rule.smoothing > 0) loss = multiply_add(rule.smoothing, all[top] - all[logit_sum] * rule.per_class, loss);
  if (rule.z_loss > 0) loss = multiply_add(rule.z_loss * logsumexp, logsumexp, loss);
  if (rule.is_bad(label)) loss = not_a_number();
  return {label == rule.ignore_index ? 0 : loss, logsumexp};
}

/// The factor on every row's gradient. `counted_rows` is null unless the reduction is a mean.
struct gradient_scale {
  scalar factor;
  const float* counted_rows;

  FUSEDOPS_DEVICE ratio load() const { return {factor.get(), counted_rows == nullptr ? 1 : *counted_rows}; }
};

/// A row's gradient terms from what forward saved. `dloss` has one value, or one for each row.
FUSEDOPS_DEVICE gradient_terms saved_terms(const cross_entropy_rule& rule, index_t row, index_t label,
                                           const float* logsumexp, const vector_view<const float>& dloss,
                                           const gradient_scale& scale) {
  const float upstream = dloss.data[dloss.size == 1 ? 0 : row] * scale.load().get();
  return rule.terms_for(label, upstream, logsumexp[row], logsumexp[row], 1);
}

template <class Input, class Label, class Output>
struct cross_entropy_forward {
  static constexpr bool has_gradient = !std::is_same_v<Output, none_t>;
  static constexpr row_needs needs{has_gradient, formula_cost::heavy};

  Input input;
  const Label* labels;
  Output dlogits;
  float* row_losses;
  float* logsumexp;
  cross_entropy_rule rule;
  gradient_scale scale;

  template <class Row>
  FUSEDOPS_DEVICE void operator()(Row& row, detail::team& team) const {
    const index_t index = row.walk().row();
    const index_t label = row.walk().exists() ? static_cast<index_t>(labels[index]) : rule.ignore_index;
    const row_loss result =
        cross_entropy_of_row(row, team, rule, label, has_gradient ? scale.load() : ratio{}, dlogits);
    if (!team.is_leader() || !row.walk().exists()) return;
    row_losses[index] = result.loss;
    if (logsumexp != nullptr) logsumexp[index] = result.logsumexp;
    rule.report_if_bad(label);
  }
};

template <class Input, class Label, class Output>
struct cross_entropy_gradient {
  static constexpr int pack_size = input_pack_size<Input>;
  static constexpr int lines = 1;

  Input logits;
  const Label* labels;
  const float* logsumexp;
  vector_view<const float> dloss;  ///< one value, or one for each row
  Output dlogits;
  cross_entropy_rule rule;
  gradient_scale scale;

  template <class Place>
  FUSEDOPS_DEVICE void operator()(const Place& place) const {
    const auto at = place.at(0);
    const auto loaded = logits.load(at);
    const index_t row = at.count > 0 ? at.row : 0;
    const auto label = static_cast<index_t>(labels[row]);
    const gradient_terms terms = saved_terms(rule, row, label, logsumexp, dloss, scale);
    dlogits.store(at, rule.gradient(terms, true, at.col, finish_load(logits, at, loaded)));
    if (at.col == 0) rule.report_if_bad(label);
  }
};

/// One row from inside a user's kernel, with the label in hand.
template <class Input, class Output>
struct cross_entropy_of_one {
  Input input;
  Output dlogits;
  index_t label;
  const cross_entropy_options& options;

  template <class Row>
  FUSEDOPS_DEVICE float operator()(Row& row, detail::team& team) const {
    const cross_entropy_rule rule(options, input.shape().cols, nullptr);
    const row_loss result = cross_entropy_of_row(row, team, rule, label, {options.grad_scale.get(), 1}, dlogits);
    if (options.logsumexp.data != nullptr && team.is_leader() && row.walk().exists()) {
      options.logsumexp.data[row.walk().row()] = result.logsumexp;
    }
    return result.loss;
  }
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
