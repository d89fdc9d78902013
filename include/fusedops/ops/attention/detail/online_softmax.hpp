// The softmax of rows that arrive a strip at a time. Weights are relative to the highest score so far, and what was
// summed before shrinks when that rises.
#pragma once

#include "../../../device/pack.hpp"
#include "score_dropout.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

struct finished_row {
  float factor;  ///< for the weighted sum of values. It is 0 if the row saw no key.
  float lse;
};

template <class Layout, class Inputs>
class online_softmax {
 public:
  using per_line = floats<Layout::lines>;

  /// Turns a strip's products into weights. Returns the factors by which each line's earlier sums must shrink. The
  /// whole wave calls it.
  template <class Strip>
  FUSEDOPS_DEVICE per_line absorb(const Inputs& in, const Strip& strip, float (&scores)[Strip::count]) {
    if constexpr (facts::is_plain) {
      strip.hide_outside_band(scores);
    } else {
      FUSEDOPS_UNROLL
      for (int i = 0; i < Strip::count; ++i) scores[i] = strip.ruled(in, scores[i], i).value;
    }
    const float unit = facts::is_plain ? in.scale * log2_e : 1;
    const per_line highest = reduce_lines(scores, [](float a, float b) { return fmaxf(a, b); });
    per_line shrink;
    FUSEDOPS_UNROLL
    for (int slot = 0; slot < Layout::lines; ++slot) {
      const float pair = fmaxf(highest[slot], shuffle_across(highest[slot], Layout::near));
      const float top = fmaxf(top_[slot], unit * fmaxf(pair, shuffle_across(pair, Layout::far)));
      shrink[slot] = exponential(top_[slot] - top);
      top_[slot] = top;
    }
    FUSEDOPS_UNROLL
    for (int i = 0; i < Strip::count; ++i)
      scores[i] = exponential(multiply_add(scores[i], unit, -top_[Layout::slot(i)]));
    const per_line added = reduce_lines(scores, [](float a, float b) { return a + b; });
    FUSEDOPS_UNROLL
    for (int slot = 0; slot < Layout::lines; ++slot)
      total_[slot] = multiply_add(total_[slot], shrink[slot], added[slot]);

    if constexpr (facts::dropouts > 0) {
      const auto kept = kept_scores(in, strip);
      FUSEDOPS_UNROLL
      for (int i = 0; i < Strip::count; ++i) scores[i] = has_bit(kept, i) ? scores[i] : 0;
    }
    return shrink;
  }

  /// The whole wave calls it.
  FUSEDOPS_DEVICE finished_row finish(const Inputs& in, int head, int slot) const {
    float total = total_[slot] + shuffle_across(total_[slot], Layout::near);
    total += shuffle_across(total, Layout::far);
    float top = facts::is_plain ? top_[slot] * ln_2 : top_[slot];
    float share = 1;
    if (in.sinks != nullptr) {
      const float sink = in.sinks[head];
      const float raised = fmaxf(top, sink);
      share = fast_exp(top - raised);
      total = multiply_add(total, share, fast_exp(sink - raised));
      top = raised;
    }
    return {total == 0 ? 0 : share * dropout_factor(in.rules) * fast_reciprocal(total),
            multiply_add(fast_log2(total), ln_2, top)};
  }

 private:
  using facts = rule_facts<typename Inputs::rules_type>;

  /// Plain scores are in powers of two. Others may be near the lowest float, so they are subtracted first.
  FUSEDOPS_DEVICE static float exponential(float x) { return facts::is_plain ? fast_exp2(x) : fast_exp(x); }

  /// Over the lane's own scores, in two chains a line: one would wait for its own latency.
  template <int Count, class Combine>
  FUSEDOPS_DEVICE static per_line reduce_lines(const float (&scores)[Count], Combine combine) {
    float chain[Layout::lines][2];
    FUSEDOPS_UNROLL
    for (int i = 0; i < Count; ++i) {
      float& own = chain[Layout::slot(i)][i % 2];
      own = i < 2 * Layout::lines ? scores[i] : combine(own, scores[i]);
    }
    per_line result;
    FUSEDOPS_UNROLL
    for (int slot = 0; slot < Layout::lines; ++slot) result[slot] = combine(chain[slot][0], chain[slot][1]);
    return result;
  }

  per_line top_ = filled<Layout::lines>(-FLT_MAX);  ///< finite, so that a row of hidden scores has weights of 0
  per_line total_ = filled<Layout::lines>(0);       ///< of this lane's weights
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
