// The router's backward pass. Weights and probabilities both have the form p = s / sum(s), whose gradient with respect
// to a score is (dp - sum(p * dp)) / sum(s). Such a sum runs over the chosen experts, or over all.
//
// A team, which is part of a wave unless there are many experts, has a token. Its lanes share the choices, and leave
// that part of the gradient in shared memory, at each one's expert. They also share the experts, for the part that all
// get.
#pragma once

#include "scores.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// With fewer for each lane, reductions and choices would take most of the instructions.
inline constexpr int gradient_lane_packs = 4;

template <class T, class Index, class Gradient, bool Aligned>
struct route_backward_kernel {
  static constexpr int max_threads = router_threads;
  static constexpr int min_blocks = 4;

  matrix_view<const float> dweights;
  matrix_view<const T> logits;
  matrix_view<const Index> experts;
  matrix_view<Gradient> dlogits;
  moe_score kind;
  float scaling_factor;
  vector_view<const float> counts;  ///< left out without an auxiliary loss
  float aux_factor;
  scalar aux_loss_grad;
  int lane_shift;
  std::uint32_t* fault_word;

  FUSEDOPS_DEVICE void operator()(index_t block) const {
    detail::team team(device::thread_index() & (lanes() - 1), lanes(), nullptr);
    const int in_block = device::thread_index() >> lane_shift;
    const index_t index = block * (device::block_threads() >> lane_shift) + in_block;
    const int padded = round_up(expert_count(), rank_pack);
    float* of_choices = device::shared<float>(8 * in_block * padded, 2 * padded);
    const own_token token{smaller(index, logits.rows - 1), index < logits.rows, of_choices, of_choices + padded};
    FUSEDOPS_NO_UNROLL
    for (int first = rank_pack * team.lane(); first < padded; first += step()) store_floats(of_choices + first, {});

    const bool reaches_all = counts.data != nullptr || kind == moe_score::softmax_of_all;
    const float per_count = counts.data != nullptr ? aux_factor * aux_loss_grad.get() : 0;
    const score_sums all = reaches_all ? sum_all(team, token) : score_sums{};
    device::sync_wave();
    const float mean = multiply_add(per_count, all.mean, differentiate_choices(team, token, all));
    device::sync_wave();

    const matrix_view<Gradient> own_gradients = only_row(dlogits, token.index);
    FUSEDOPS_NO_UNROLL
    for (int start = 0; start < expert_count(); start += step()) {
      const int first = start + rank_pack * team.lane();
      const site at = site_of(team, token, first);
      floats<rank_pack> gradient{};
      if (at.count > 0) gradient = load_floats(of_choices + first);
      if (at.count > 0 && reaches_all) {
        const floats<rank_pack> slopes = load_floats(token.slopes + first);
        const floats<rank_pack> own_counts = to_floats(load_pack(counts, at));
        FUSEDOPS_UNROLL
        for (int i = 0; i < rank_pack; ++i) {
          gradient[i] = multiply_add(multiply_add(per_count, own_counts[i], -mean) * all.share, slopes[i], gradient[i]);
        }
      }
      store_pack(own_gradients, at, to_pack<Gradient>(gradient));
    }
  }

 private:
  using site = pack_site<rank_pack, Aligned>;

  struct own_token {
    index_t index;
    bool exists;        ///< a team without one still joins its wave's shuffles
    float* of_choices;  ///< for each expert, as is the next
    float* slopes;
  };

  /// Over all experts.
  struct score_sums {
    float largest;  ///< logit
    float share;    ///< 1 / sum(s)
    float mean;     ///< sum(p * count)
  };

  FUSEDOPS_DEVICE int expert_count() const { return static_cast<int>(logits.cols); }
  FUSEDOPS_DEVICE int lanes() const { return 1 << lane_shift; }
  FUSEDOPS_DEVICE int step() const { return rank_pack << lane_shift; }

  /// In a view of the token's row alone.
  FUSEDOPS_DEVICE site site_of(const detail::team& team, const own_token& token, int first) const {
    return site_at<rank_pack, Aligned>(0, token.exists, first, expert_count(), team.lane(), lanes());
  }

  /// It passes over NaN, which reaches the sum of the scores all the same.
  FUSEDOPS_DEVICE static float largest_in(detail::team& team, float own) { return team.largest(own, -infinity()); }

  /// Also leaves the slopes.
  FUSEDOPS_DEVICE score_sums sum_all(detail::team& team, const own_token& token) const {
    constexpr int batch = Aligned ? gradient_lane_packs : 1;
    const matrix_view<const T> row = only_row(logits, token.index);
    float largest = -infinity();
    FUSEDOPS_NO_UNROLL
    for (int first = rank_pack * team.lane(); first < expert_count(); first += batch * step()) {
      FUSEDOPS_UNROLL
      for (int i = 0; i < batch; ++i) {
        const floats<rank_pack> own = load_logits(row, site_of(team, token, first + i * step()));
        FUSEDOPS_UNROLL
        for (const float logit : own.value) largest = fmaxf(largest, logit);
      }
    }
    largest = largest_in(team, largest);

    floats<2> sums{};
    score_function{kind, largest}.specialized([&](const score_function& score) {
      FUSEDOPS_NO_UNROLL
      for (int first = rank_pack * team.lane(); first < expert_count(); first += step()) {
        const site at = site_of(team, token, first);
        const floats<rank_pack> own = load_logits(row, at);
        const floats<rank_pack> own_counts = to_floats(load_pack(counts, at));
        floats<rank_pack> slopes;
        FUSEDOPS_UNROLL
        for (int i = 0; i < rank_pack; ++i) {
          const float value = score(own[i]);
          sums[0] += value;
          sums[1] = multiply_add(value, own_counts[i], sums[1]);
          slopes[i] = score.slope(own[i], value);
        }
        store_floats(token.slopes + first, slopes);
      }
    });
    sums = team.sum(sums);
    const float share = score_function::share_of(sums[0]);
    return {largest, share, sums[1] * share};
  }

  struct choice {
    int expert;  ///< or `nowhere`
    float logit;
    float dp;
  };

  FUSEDOPS_DEVICE choice choice_at(const own_token& token, int place) const {
    if (!token.exists || place >= experts.cols) return {nowhere, 0, 0};
    const index_t expert = element_at(experts, token.index, place);
    const float dp = scaling_factor * element_at(dweights, token.index, place);
    if (is_bad_index(expert, logits.cols)) report_bad_index(fault_word);
    if (!is_below(expert, logits.cols)) return {nowhere, 0, 0};
    const auto own = static_cast<int>(expert);
    return {own, static_cast<float>(element_at(logits, token.index, own)), dp};
  }

  /// Returns the weights' sum(p * dp) if it concerns all experts, and else 0.
  FUSEDOPS_DEVICE float differentiate_choices(detail::team& team, const own_token& token, const score_sums& all) const {
    // Most often a lane has just one.
    const choice first = choice_at(token, team.lane());
    const auto each_own_choice = [&](auto visit) {
      FUSEDOPS_NO_UNROLL
      for (int place = team.lane(); place < static_cast<int>(experts.cols); place += lanes()) {
        const choice own = place < lanes() ? first : choice_at(token, place);
        if (own.expert != nowhere) visit(own);
      }
    };
    score_function score{kind, all.largest};
    if (kind == moe_score::softmax_of_chosen) {
      float largest = -infinity();
      each_own_choice([&](const choice& own) { largest = fmaxf(largest, own.logit); });
      score.largest = largest_in(team, largest);
    }
    floats<2> sums{};
    each_own_choice([&](const choice& own) {
      const float value = score(own.logit);
      sums[0] += value;
      sums[1] = multiply_add(value, own.dp, sums[1]);
    });
    sums = team.sum(sums);
    const bool is_of_all = kind == moe_score::softmax_of_all;
    const bool is_normalized = is_softmax(kind) || experts.cols > 1;
    const float share = is_of_all ? all.share : (is_normalized ? score_function::share_of(sums[0]) : 1);
    const float mean = is_normalized ? sums[1] * share : 0;
    each_own_choice([&](const choice& own) {
      token.of_choices[own.expert] =
          (is_of_all ? own.dp : own.dp - mean) * (share * score.slope(own.logit, score(own.logit)));
    });
    return is_of_all ? mean : 0;
  }
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
