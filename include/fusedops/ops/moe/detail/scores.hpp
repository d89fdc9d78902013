// The router's score functions, and how it reads a token's logits.
#pragma once

#include "../router_options.hpp"
#include "choices.hpp"
#include "ranking.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

inline constexpr int router_threads = 256;

FUSEDOPS_HOST_DEVICE bool is_softmax(moe_score kind) {
  return kind == moe_score::softmax_of_chosen || kind == moe_score::softmax_of_all;
}

/// A score before it is divided by a sum. A softmax is shifted by `largest`, the largest of its logits.
struct score_function {
  moe_score kind;
  float largest;

  FUSEDOPS_DEVICE float operator()(float logit) const {
    if (is_softmax(kind)) return fast_exp(logit - largest);
    if (kind == moe_score::sigmoid) return sigmoid(logit);
    return fast_sqrt((logit > 0 ? logit : 0) + log1pf(fast_exp(-fabsf(logit))));
  }

  FUSEDOPS_DEVICE float slope(float logit, float score) const {
    if (is_softmax(kind)) return score;
    if (kind == moe_score::sigmoid) return score * sigmoid(-logit);
    return score == 0 ? 0 : 0.5F * sigmoid(logit) * fast_reciprocal(score);
  }

  /// Calls `visit` with a copy whose kind the compiler knows, which takes the choice out of its loops.
  template <class Visit>
  FUSEDOPS_DEVICE void specialized(Visit visit) const {
    if (is_softmax(kind)) {
      visit(score_function{moe_score::softmax_of_all, largest});
    } else if (kind == moe_score::sigmoid) {
      visit(score_function{moe_score::sigmoid, 0});
    } else {
      visit(score_function{moe_score::sqrt_softplus, 0});
    }
  }

  /// The inverse of a sum of scores, all of which may have underflowed.
  FUSEDOPS_DEVICE static float share_of(float sum) { return fast_reciprocal(sum + 1e-20F); }
};

/// Minus infinity past the last expert, which has the score 0.
template <class T, bool Aligned>
FUSEDOPS_DEVICE floats<rank_pack> load_logits(const matrix_view<const T>& logits,
                                              const pack_site<rank_pack, Aligned>& at) {
  floats<rank_pack> values = to_floats(load_pack(logits, at));
  fill_from(values, at.count, -infinity());
  return values;
}

FUSEDOPS_DEVICE floats<rank_pack> load_floats(const float* from) {
  return to_floats(load_aligned<pack<float, rank_pack>>(from));
}

FUSEDOPS_DEVICE void store_floats(float* to, const floats<rank_pack>& values) {
  store_aligned(to, to_pack<float>(values));
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
