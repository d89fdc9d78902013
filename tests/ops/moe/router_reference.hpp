// The router of one token in float64, by sorting.
#pragma once

#include <fusedops/ops/moe/router_options.hpp>
#include <numeric>

#include "support/bounded.hpp"

namespace fusedops_test {

using index_list = std::vector<index_t>;

/// Something that is ranked. Two with the same inputs tie in any precision.
struct candidate {
  bounded value;
  numbers inputs;
};

struct router_reference {
  fo::moe_score score = fo::moe_score::softmax_of_chosen;
  index_t k = 1;
  double scaling_factor = 1;
  numbers bias = {};
  index_t groups = 1;
  index_t chosen_groups = 1;

  [[nodiscard]] bool is_softmax() const {
    return score == fo::moe_score::softmax_of_chosen || score == fo::moe_score::softmax_of_all;
  }

  /// Empty if float32 may order them otherwise.
  [[nodiscard]] index_list choose(const numbers& logits) const {
    if (bias.empty() && groups == 1) return largest_logits(logits);
    const expectation values = score == fo::moe_score::softmax_of_chosen ? exactly(logits)
                               : is_softmax()                            ? probabilities(logits)
                                                                         : scores(logits);
    std::vector<candidate> experts;
    experts.reserve(logits.size());
    for (std::size_t e = 0; e < logits.size(); ++e) {
      experts.push_back(bias.empty() ? candidate{values[e], {logits[e]}}
                                     : candidate{values[e] + bias[e], {logits[e], bias[e]}});
    }
    const index_t size = static_cast<index_t>(logits.size()) / groups;
    std::vector<candidate> of_groups;
    for (index_t group = 0; group < groups; ++group) {
      candidate sum;
      for (const index_t e : first(k / chosen_groups, in_order(experts, run(group * size, size)))) {
        sum.value = sum.value + experts[e].value;
        sum.inputs.insert(sum.inputs.end(), experts[e].inputs.begin(), experts[e].inputs.end());
      }
      of_groups.push_back(sum);
    }
    index_list allowed;
    for (const index_t group : surely_best(chosen_groups, of_groups, run(0, groups))) {
      for (const index_t e : run(group * size, size)) allowed.push_back(e);
    }
    return allowed.empty() ? allowed : surely_best(k, experts, allowed);
  }

  [[nodiscard]] index_list largest_logits(const numbers& logits) const {
    std::vector<candidate> experts;
    experts.reserve(logits.size());
    for (const double logit : logits) experts.push_back({logit, {}});
    return first(k, in_order(experts, run(0, static_cast<index_t>(logits.size()))));
  }

  [[nodiscard]] expectation probabilities(const numbers& logits) const { return normalized(scores(logits)); }

  [[nodiscard]] expectation weights(const numbers& logits, const index_list& chosen) const {
    expectation result = score == fo::moe_score::softmax_of_all ? picked(probabilities(logits), chosen)
                         : is_normalized()                      ? probabilities(picked(logits, chosen))
                                                                : scores(picked(logits, chosen));
    for (bounded& weight : result) weight = weight * scaling_factor;
    return result;
  }

  /// `dprobabilities` is empty without an auxiliary loss.
  [[nodiscard]] expectation gradient(const numbers& logits, const index_list& chosen, const numbers& dweights,
                                     const expectation& dprobabilities) const {
    expectation upstream;
    for (const double each : dweights) upstream.push_back(bounded(each) * scaling_factor);
    expectation result(logits.size());
    const auto add = [&](const index_list& experts, const expectation& part) {
      for (std::size_t i = 0; i < part.size(); ++i) result[experts[i]] = result[experts[i]] + part[i];
    };
    const index_list all = run(0, static_cast<index_t>(logits.size()));
    if (score == fo::moe_score::softmax_of_all) {
      expectation dense(logits.size());
      for (std::size_t j = 0; j < chosen.size(); ++j) dense[chosen[j]] = upstream[j];
      add(all, through_scores(logits, dense, true));
    } else {
      add(chosen, through_scores(picked(logits, chosen), upstream, is_normalized()));
    }
    if (!dprobabilities.empty()) add(all, through_scores(logits, dprobabilities, true));
    return result;
  }

 private:
  [[nodiscard]] bool is_normalized() const { return is_softmax() || k > 1; }

  static index_list run(index_t start, index_t count) {
    index_list indices(count);
    std::iota(indices.begin(), indices.end(), start);
    return indices;
  }

  static index_list first(index_t count, index_list indices) {
    indices.resize(std::min<std::size_t>(count, indices.size()));
    return indices;
  }

  template <class Values>
  static Values picked(const Values& values, const index_list& indices) {
    Values result;
    for (const index_t i : indices) result.push_back(values[i]);
    return result;
  }

  static index_list in_order(const std::vector<candidate>& all, index_list indices) {
    std::sort(indices.begin(), indices.end(), [&](index_t a, index_t b) {
      return all[a].value.value != all[b].value.value ? all[a].value.value > all[b].value.value : a < b;
    });
    return indices;
  }

  static index_list surely_best(index_t count, const std::vector<candidate>& all, const index_list& indices) {
    const index_list order = in_order(all, indices);
    for (std::size_t i = 1; i < order.size(); ++i) {
      const candidate& above = all[order[std::min<std::size_t>(i, count) - 1]];
      const candidate& below = all[order[i]];
      const bool are_close = above.value.value - below.value.value <= above.value.error + below.value.error;
      if (are_close && above.inputs != below.inputs) return {};
    }
    return first(count, order);
  }

  static bounded logistic(double x) { return bounded(1) / (bounded(1) + exponential(-x)); }

  [[nodiscard]] expectation scores(const numbers& logits) const {
    const double largest = logits.empty() ? 0 : *std::max_element(logits.begin(), logits.end());
    expectation result;
    for (const double x : logits) {
      if (is_softmax()) {
        result.push_back(exponential(bounded(x) - largest));
      } else if (score == fo::moe_score::sigmoid) {
        result.push_back(logistic(x));
      } else {
        const bounded power = exponential(-std::fabs(x));
        result.push_back(square_root(std::max(x, 0.0) + computed(std::log1p(power.value), power.error, approximation)));
      }
    }
    return result;
  }

  static bounded sum_of(const expectation& terms) {
    bounded_sum sum;
    for (const bounded& term : terms) sum += term;
    return sum.total();
  }

  static expectation normalized(expectation values) {
    const bounded sum = sum_of(values) + 1e-20;
    for (bounded& value : values) value = value / sum;
    return values;
  }

  /// From the gradient of the scores, or of the normalized scores, to that of their logits.
  [[nodiscard]] expectation through_scores(const numbers& logits, expectation upstream, bool are_normalized) const {
    const expectation values = scores(logits);
    const bounded sum = sum_of(values) + 1e-20;
    bounded_sum products;
    for (std::size_t i = 0; i < values.size(); ++i) products += upstream[i] * values[i];
    const bounded mean = products.total() / sum;
    for (std::size_t i = 0; i < values.size(); ++i) {
      const bounded slope = is_softmax()                      ? values[i]
                            : score == fo::moe_score::sigmoid ? values[i] * logistic(-logits[i])
                                                              : logistic(logits[i]) / (values[i] * 2.0);
      upstream[i] = are_normalized ? upstream[i] * slope / sum - mean * slope / sum : upstream[i] * slope;
    }
    return upstream;
  }
};

}  // namespace fusedops_test
