// The middle of the backward pass: P = exp(score - lse), and dS = P (dP - delta).
#pragma once

#include "score_dropout.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// What is added to a score to get the logarithm of its probability. For plain scores that is to the base 2.
template <bool IsPlain>
FUSEDOPS_DEVICE float probability_offset(float lse) {
  return lse == -infinity() ? lse : -lse * (IsPlain ? log2_e : 1);
}

struct nothing_to_await {
  FUSEDOPS_DEVICE void operator()() const {}
};

/// Turns the products q k into the probabilities that dropout keeps, still without `dropout_factor`, and the products
/// dout v into the gradient of the scaled product, or with `OfBias` that of the bias.
///
/// `offset_of(i)` and `delta_of(i)` give those of score i's query. `await_gradients()` is called as late as can be
/// before `gradients` is read. The whole wave calls it.
template <bool OfBias = false, class Inputs, class Strip, class Offset, class Delta, class Await = nothing_to_await>
FUSEDOPS_DEVICE void to_score_gradients(const Inputs& in, const Strip& strip, float (&scores)[Strip::count],
                                        float (&gradients)[Strip::count], Offset offset_of, Delta delta_of,
                                        Await await_gradients = {}) {
  using facts = rule_facts<typename Inputs::rules_type>;
  [[maybe_unused]] words<ceil_div(Strip::count, 32)> kept{};
  if constexpr (facts::dropouts > 0) kept = kept_scores(in, strip);
  if constexpr (facts::is_plain) {
    strip.hide_outside_band(scores);
    FUSEDOPS_UNROLL
    for (int i = 0; i < Strip::count; ++i)
      scores[i] = fast_exp2(multiply_add(scores[i], in.scale * log2_e, offset_of(i)));
  }
  await_gradients();
  const float factor = dropout_factor(in.rules);
  FUSEDOPS_UNROLL
  for (int i = 0; i < Strip::count; ++i) {
    float probability = scores[i];
    float slope = 1;
    if constexpr (!facts::is_plain) {
      const ruled_score score = strip.ruled(in, scores[i], i);
      probability = fast_exp(score.value + offset_of(i));
      slope = OfBias ? score.bias_slope : score.slope;
    }
    const bool is_kept = facts::dropouts == 0 || has_bit(kept, i);
    gradients[i] = probability * slope * ((is_kept ? gradients[i] * factor : 0) - delta_of(i));
    scores[i] = is_kept ? probability : 0;
  }
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
