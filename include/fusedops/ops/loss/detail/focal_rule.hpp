// The focal loss of one logit x with the target t, and its slope. With p = sigmoid(x) and the smoothing s:
//
//   loss = (alpha t + (1 - alpha) (1 - t)) miss^gamma entropy
//   miss = p (1 - t) + (1 - p) t              entropy = log(1 + exp(x)) - (t (1 - s) + s / 2) x
//
// All is computed from exp(-|x|), so nothing overflows and the small losses of easy examples keep their digits. It
// takes about as many instructions as the memory leaves time for, so the usual options have shorter paths. fminf and
// fmaxf drop NaN, and appear only where it reaches the result by another way.
#pragma once

#include "../../../device/math.hpp"
#include "../../../device/pack.hpp"
#include "../focal_loss_options.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// The sigmoid on both sides of zero.
struct sigmoid_pair {
  float odds;    ///< exp(-|x|)
  float likely;  ///< sigmoid(|x|)
  float unlikely;

  FUSEDOPS_DEVICE explicit sigmoid_pair(float x)
      : odds(fast_exp2(fabsf(x) * -log2_e)), likely(fast_reciprocal(1 + odds)), unlikely(odds * likely) {}

  /// log(1 + odds) + addend. The hardware's logarithm has an absolute error, which would swamp small odds. So this is
  /// the minimax fit of degree 7 to log(1 + odds) / odds on [0, 1], whose relative error is 3.2e-7 as rounded.
  FUSEDOPS_DEVICE float log_plus(float addend) const {
    float p = multiply_add(-8.77894647e-3F, odds, 4.49866131e-2F);
    p = multiply_add(p, odds, -0.109022878F);
    p = multiply_add(p, odds, 0.178472057F);
    p = multiply_add(p, odds, -0.245368659F);
    p = multiply_add(p, odds, 0.332840651F);
    p = multiply_add(p, odds, -0.499981791F);
    return multiply_add(multiply_add(p, odds, 1), odds, addend);
  }
};

template <int Size>
struct focal_terms {
  floats<Size> loss, slope;
};

struct focal_rule {
  float positive_weight, negative_weight;
  float gamma;
  float half_smoothing;
  bool is_usual;  ///< gamma is 2, and there is no smoothing

  explicit focal_rule(const focal_loss_options& options)
      : positive_weight(options.alpha < 0 ? 1 : options.alpha),
        negative_weight(options.alpha < 0 ? 1 : 1 - options.alpha),
        gamma(options.gamma),
        half_smoothing(options.label_smoothing / 2),
        is_usual(gamma == 2 && half_smoothing == 0) {}

  /// For targets of 0, and without the weight. A positive is the same with the signs of logit and slope changed.
  template <int Size>
  FUSEDOPS_DEVICE focal_terms<Size> of_negatives(const floats<Size>& x) const {
    focal_terms<Size> terms;
    if (is_usual) {
      FUSEDOPS_UNROLL
      for (int i = 0; i < Size; ++i) of_usual_negative(x[i], terms.loss[i], terms.slope[i]);
    } else {
      FUSEDOPS_UNROLL
      for (int i = 0; i < Size; ++i) of_negative(x[i], terms.loss[i], terms.slope[i]);
    }
    return terms;
  }

  /// For any targets, and with the weight.
  template <int Size>
  FUSEDOPS_DEVICE focal_terms<Size> of_targets(const floats<Size>& x, const floats<Size>& targets) const {
    focal_terms<Size> terms;
    if (is_usual) {
      FUSEDOPS_UNROLL
      for (int i = 0; i < Size; ++i) of_usual_target(x[i], targets[i], terms.loss[i], terms.slope[i]);
    } else {
      FUSEDOPS_UNROLL
      for (int i = 0; i < Size; ++i) of_target(x[i], targets[i], terms.loss[i], terms.slope[i]);
    }
    return terms;
  }

 private:
  FUSEDOPS_DEVICE static void of_usual_negative(float x, float& loss, float& slope) {
    const sigmoid_pair sigmoid(x);
    const float miss = x < 0 ? sigmoid.unlikely : sigmoid.likely;
    const float hit = x < 0 ? sigmoid.likely : sigmoid.unlikely;
    const float entropy = sigmoid.log_plus(fmaxf(x, 0));
    loss = miss * miss * entropy;
    slope = miss * miss * multiply_add(2, fmaxf(hit * entropy, 0), miss);  // the product's limit at infinity is 0
  }

  FUSEDOPS_DEVICE void of_negative(float unbounded, float& loss, float& slope) const {
    const sigmoid_pair sigmoid(unbounded);
    const float x = fmaxf(unbounded, -FLT_MAX);
    const float miss = x < 0 ? sigmoid.unlikely : sigmoid.likely;
    const float hit = x < 0 ? sigmoid.likely : sigmoid.unlikely;
    // By its logarithm: with a small gamma the power counts long after `miss` has underflowed.
    const float focus = fast_exp2(sigmoid.log_plus(fmaxf(-x, 0)) * (gamma * -log2_e));
    loss = focus * sigmoid.log_plus(x * (x < 0 ? -half_smoothing : 1 - half_smoothing));
    slope = multiply_add(gamma * hit, fminf(loss, FLT_MAX), focus * (miss - half_smoothing));
  }

  FUSEDOPS_DEVICE float weight_of(float target) const {
    return multiply_add(target, positive_weight, (1 - target) * negative_weight);
  }

  // These two work on |x|. `wrong` is the share of the target that the sign of x speaks against.

  FUSEDOPS_DEVICE void of_usual_target(float x, float target, float& loss, float& slope) const {
    const sigmoid_pair sigmoid(x);
    const float wrong = x < 0 ? target : 1 - target;
    const float margin = multiply_add(-2, wrong, 1);
    const float miss = multiply_add(margin, sigmoid.unlikely, wrong);
    const float entropy = sigmoid.log_plus(fmaxf(fabsf(x) * wrong, 0));
    const float entropy_slope = multiply_add(-sigmoid.odds, sigmoid.likely, wrong);
    const float falling = margin * fmaxf(sigmoid.likely * sigmoid.unlikely * entropy, 0);
    const float weighted = weight_of(target) * miss;
    loss = weighted * miss * entropy;
    slope = (x < 0 ? -weighted : weighted) * multiply_add(-2, falling, miss * entropy_slope);
  }

  FUSEDOPS_DEVICE void of_target(float x, float target, float& loss, float& slope) const {
    const sigmoid_pair sigmoid(x);
    const float wrong = x < 0 ? target : 1 - target;
    const bool is_certain = wrong < FLT_MIN;
    const float distance = is_certain ? fminf(fabsf(x), FLT_MAX) : fabsf(x);
    const float smoothed = multiply_add(wrong, 1 - 2 * half_smoothing, half_smoothing);
    const float entropy = sigmoid.log_plus(distance * smoothed);
    const float entropy_slope = multiply_add(-sigmoid.odds, sigmoid.likely, smoothed);
    const float relative_miss = multiply_add(1 - wrong, sigmoid.odds, wrong);  // as a multiple of `likely`
    const float exponent = is_certain ? distance * (gamma * -log2_e) : gamma * fast_log2(relative_miss);
    const float focus = weight_of(target) * fast_exp2(multiply_add(sigmoid.log_plus(0), gamma * -log2_e, exponent));
    const float log_miss_slope =
        is_certain ? -sigmoid.likely : multiply_add(2, wrong, -1) * sigmoid.unlikely * fast_reciprocal(relative_miss);
    loss = focus * entropy;
    const float outward = multiply_add(gamma * log_miss_slope, fminf(loss, FLT_MAX), focus * entropy_slope);
    slope = x < 0 ? -outward : outward;
  }
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
