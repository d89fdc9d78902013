// The router's backward pass. Weights and probabilities both have the form p = s / sum(s), whose gradient with respect
// to a score is (dp - sum(p * dp)) / sum(s). Such a sum runs over the chosen experts, or over all.
//
// A wave has a token. Its lanes first share the choices, and leave their part of the gradient in shared memory, at each
// one's expert. Then they share the experts, and add the part that all of those get.
#pragma once

#include "scores.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

template <class T, class Index, class Gradient>
struct route_backward_kernel {
  static constexpr int max_threads = router_threads;

  matrix_view<const float> dweights;
  matrix_view<const T> logits;
  matrix_view<const Index> experts;
  matrix_view<Gradient> dlogits;
  moe_score kind;
  float scaling_factor;
  const float* counts;  ///< null without an auxiliary loss
  float aux_factor;
  scalar aux_loss_grad;
  std::uint32_t* fault_word;

  FUSEDOPS_DEVICE void operator()(index_t block) const {
    const int wave = waves_in(device::thread_index());
    const index_t token = block * waves_in(device::block_threads()) + wave;
    if (token >= logits.rows) return;
    const int padded = round_up(expert_count(), rank_pack);
    float* of_choices = device::shared<float>(4 * wave * padded, padded);
    each_own_pack(expert_count(), [&](int first) { store_floats(of_choices + first, {}); });

    const bool reaches_all = counts != nullptr || kind == moe_score::softmax_of_all;
    const score_function score{kind, reaches_all && is_softmax(kind) ? largest_logit(token) : 0};
    const float per_count = counts != nullptr ? aux_factor * aux_loss_grad.get() : 0;
    const score_sums all = reaches_all ? sum_all(token, score) : score_sums{};
    device::sync_wave();
    const float through_weights = differentiate_choices(token, score, all.share, of_choices);
    device::sync_wave();

    const float mean = multiply_add(per_count, all.mean, through_weights);
    FUSEDOPS_NO_UNROLL
    for (int start = 0; start < expert_count(); start += rank_pack * device::wave_size()) {
      const int first = start + rank_pack * lane_in_wave();
      floats<rank_pack> gradient{};
      if (first < expert_count()) gradient = load_floats(of_choices + first);
      if (reaches_all) {
        const floats<rank_pack> own = load_logits(logits, token, first);
        FUSEDOPS_UNROLL
        for (int i = 0; i < rank_pack; ++i) {
          const float of_score = multiply_add(per_count, count_of(first + i), -mean) * all.share;
          gradient[i] = multiply_add(of_score, score.slope(own[i], score(own[i])), gradient[i]);
        }
      }
      store_pack(dlogits, expert_site(token, first, expert_count()), to_pack<Gradient>(gradient));
    }
  }

 private:
  struct score_sums {
    float share;  ///< 1 / sum(s)
    float mean;   ///< sum(p * dp)
  };

  FUSEDOPS_DEVICE int expert_count() const { return static_cast<int>(logits.cols); }
  FUSEDOPS_DEVICE float count_of(int expert) const {
    return counts != nullptr && expert < expert_count() ? counts[expert] : 0;
  }

  FUSEDOPS_DEVICE float largest_logit(index_t token) const {
    std::uint32_t largest = no_key;
    each_own_pack(expert_count(), [&](int first) {
      const floats<rank_pack> own = load_logits(logits, token, first);
      FUSEDOPS_UNROLL
      for (const float logit : own.value) largest = larger(largest, key_of(logit));
    });
    return value_of_key(largest_in_wave(largest));
  }

  /// With the counts as `dp`.
  FUSEDOPS_DEVICE score_sums sum_all(index_t token, const score_function& score) const {
    float sum = 0;
    float weighted = 0;
    each_own_pack(expert_count(), [&](int first) {
      const floats<rank_pack> own = load_logits(logits, token, first);
      FUSEDOPS_UNROLL
      for (int i = 0; i < rank_pack; ++i) {
        const float value = score(own[i]);
        sum += value;
        weighted = multiply_add(value, count_of(first + i), weighted);
      }
    });
    const float share = score_function::share_of(sum_in_wave(sum));
    return {share, sum_in_wave(weighted) * share};
  }

  /// Calls `visit(expert, logit, dp)` for those of the lane's choices that have an expert.
  template <class Visit>
  FUSEDOPS_DEVICE void each_own_choice(index_t token, Visit visit) const {
    FUSEDOPS_NO_UNROLL
    for (int place = lane_in_wave(); place < static_cast<int>(experts.cols); place += device::wave_size()) {
      const index_t expert = element_at(experts, token, place);
      const float upstream = scaling_factor * element_at(dweights, token, place);
      if (is_below(expert, logits.cols)) {
        visit(static_cast<int>(expert), static_cast<float>(element_at(logits, token, static_cast<int>(expert))),
              upstream);
      } else if (expert != nowhere) {
        report_bad_index(fault_word);
      }
    }
  }

  /// Returns the weights' sum(p * dp) if it concerns all experts, and else 0.
  FUSEDOPS_DEVICE float differentiate_choices(index_t token, score_function score, float share_of_all,
                                              float* gradients) const {
    if (kind == moe_score::softmax_of_chosen) {
      std::uint32_t largest = no_key;
      each_own_choice(token,
                      [&](int /*expert*/, float logit, float /*dp*/) { largest = larger(largest, key_of(logit)); });
      score.largest = value_of_key(largest_in_wave(largest));
    }
    float sum = 0;
    float weighted = 0;
    each_own_choice(token, [&](int /*expert*/, float logit, float dp) {
      const float value = score(logit);
      sum += value;
      weighted = multiply_add(value, dp, weighted);
    });
    const bool is_of_all = kind == moe_score::softmax_of_all;
    const bool is_normalized = is_softmax(kind) || experts.cols > 1;
    const float share = is_of_all ? share_of_all : (is_normalized ? score_function::share_of(sum_in_wave(sum)) : 1);
    const float mean = is_normalized ? sum_in_wave(weighted) * share : 0;
    each_own_choice(token, [&](int expert, float logit, float dp) {
      gradients[expert] = (is_of_all ? dp : dp - mean) * (share * score.slope(logit, score(logit)));
    });
    return is_of_all ? mean : 0;
  }
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
