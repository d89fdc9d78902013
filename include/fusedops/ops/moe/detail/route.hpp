// The router's forward pass: score a token's experts, take the best k, and turn their scores into weights.
//
// A wave has a token, whose scores wait in shared memory, so one kernel serves any number of experts. For the auxiliary
// loss a wave takes several tokens in turn, and each block leaves one partial row of probabilities and one of counts.
#pragma once

#include "../../../device/partial_sums.hpp"
#include "scores.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

FUSEDOPS_DEVICE float sum_in_wave(float value) { return team(lane_in_wave(), device::wave_size(), nullptr).sum(value); }

/// Where the arrays of a wave start in its part of shared memory, in words. The first has the logits, then the scores.
struct router_layout {
  int keys, group_keys, chosen_experts, chosen_keys, probability_sums, counts, words;

  router_layout(int experts, int groups, int k, bool has_aux)
      : keys(round_up(experts, rank_pack)),
        group_keys(2 * keys),
        chosen_experts(group_keys + round_up(groups, rank_pack)),
        chosen_keys(chosen_experts + round_up(k, rank_pack)),
        probability_sums(chosen_keys + round_up(k, rank_pack)),
        counts(probability_sums + (has_aux ? keys : 0)),
        words(counts + (has_aux ? keys : 0)) {}
};

template <class T, class Index>
struct route_kernel {
  static constexpr int max_threads = router_threads;

  matrix_view<const T> logits;
  const float* bias;
  matrix_view<Index> experts;
  matrix_view<float> weights;
  moe_score kind;
  float scaling_factor;
  expert_groups groups;
  router_layout layout;
  int wave_tokens;
  partial_sums aux;  ///< of the probabilities, and of the counts

  FUSEDOPS_DEVICE void operator()(index_t block) const {
    const int waves = waves_in(device::block_threads());
    const int wave = waves_in(device::thread_index());
    float* own = device::shared<float>(4 * wave * layout.words, layout.words);
    if (has_aux()) {
      each_own_pack(expert_count(), [&](int first) {
        store_floats(own + layout.probability_sums + first, {});
        store_floats(own + layout.counts + first, {});
      });
      device::sync_wave();
    }
    const index_t first_token = (block * waves + wave) * wave_tokens;
    FUSEDOPS_NO_UNROLL
    for (index_t token = first_token; token < smaller(first_token + wave_tokens, logits.rows); ++token) {
      route(token, own);
    }
    if (has_aux()) publish(block, waves);
  }

 private:
  FUSEDOPS_DEVICE bool has_aux() const { return aux.data != nullptr; }
  FUSEDOPS_DEVICE int expert_count() const { return static_cast<int>(logits.cols); }
  FUSEDOPS_DEVICE int k() const { return static_cast<int>(experts.cols); }
  FUSEDOPS_DEVICE static std::uint32_t* as_words(float* place) { return reinterpret_cast<std::uint32_t*>(place); }

  FUSEDOPS_DEVICE void route(index_t token, float* own) const {
    std::uint32_t* keys = as_words(own + layout.keys);
    // Scores grow with the logits, which also tell apart those that round to the same score.
    const bool ranks_by_logits = bias == nullptr && groups.count == 1;
    const auto count = [&](int /*place*/, int expert, std::uint32_t /*key*/) { own[layout.counts + expert] += 1; };

    const score_function score{kind, read_logits(token, own, keys)};
    if (has_aux() && !ranks_by_logits) take_best(keys, expert_count(), k(), count);
    if (!ranks_by_logits && kind == moe_score::softmax_of_chosen) rank_by(own, 1, keys);
    float share = 1;
    if (has_aux() || kind != moe_score::softmax_of_chosen) share = score_all(score, own);
    if (!ranks_by_logits && kind != moe_score::softmax_of_chosen) {
      rank_by(own, kind == moe_score::softmax_of_all ? share : 1, keys);
    }
    if (groups.count > 1) groups.keep_best(keys, as_words(own + layout.group_keys));

    take_best(keys, expert_count(), k(), [&](int place, int expert, std::uint32_t key) {
      as_words(own + layout.chosen_experts)[place] = static_cast<std::uint32_t>(expert);
      as_words(own + layout.chosen_keys)[place] = key;
    });
    device::sync_wave();
    write_choices(token, own, share, has_aux() && ranks_by_logits);
    device::sync_wave();
  }

  FUSEDOPS_DEVICE words<rank_pack> keys_of(const floats<rank_pack>& values, int first) const {
    words<rank_pack> keys;
    FUSEDOPS_UNROLL
    for (int i = 0; i < rank_pack; ++i) keys.word[i] = first + i < expert_count() ? key_of(values[i]) : no_key;
    return keys;
  }

  /// Returns the largest.
  FUSEDOPS_DEVICE float read_logits(index_t token, float* values, std::uint32_t* keys) const {
    std::uint32_t largest = no_key;
    each_own_pack(expert_count(), [&](int first) {
      // Reading is a small part of the work, so one kernel serves every alignment.
      const auto at = site_at<rank_pack, false>(token, true, first, logits.cols, lane_in_wave(), device::wave_size());
      const floats<rank_pack> loaded = load_logits(logits, at);
      const words<rank_pack> own = keys_of(loaded, first);
      store_floats(values + first, loaded);
      store_words(keys + first, own);
      FUSEDOPS_UNROLL
      for (const std::uint32_t key : own.word) largest = larger(largest, key);
    });
    return value_of_key(largest_in_wave(largest));
  }

  /// Replaces the logits by their scores, and returns the factor that makes those probabilities.
  FUSEDOPS_DEVICE float score_all(const score_function& score, float* own) const {
    float sum = 0;
    each_own_pack(expert_count(), [&](int first) {
      floats<rank_pack> values = load_floats(own + first);
      FUSEDOPS_UNROLL
      for (float& value : values.value) {
        value = score(value);
        sum += value;
      }
      store_floats(own + first, values);
    });
    if (!has_aux() && kind != moe_score::softmax_of_all) return 1;
    const float share = score_function::share_of(sum_in_wave(sum));
    each_own_pack(has_aux() ? expert_count() : 0, [&](int first) {
      const floats<rank_pack> scores = load_floats(own + first);
      floats<rank_pack> sums = load_floats(own + layout.probability_sums + first);
      FUSEDOPS_UNROLL
      for (int i = 0; i < rank_pack; ++i) sums[i] = multiply_add(scores[i], share, sums[i]);
      store_floats(own + layout.probability_sums + first, sums);
    });
    return share;
  }

  FUSEDOPS_DEVICE void rank_by(const float* values, float factor, std::uint32_t* keys) const {
    each_own_pack(expert_count(), [&](int first) {
      floats<rank_pack> own = load_floats(values + first);
      FUSEDOPS_UNROLL
      for (int i = 0; i < rank_pack; ++i) {
        own[i] = multiply_add(own[i], factor, bias != nullptr && first + i < expert_count() ? bias[first + i] : 0);
      }
      store_words(keys + first, keys_of(own, first));
    });
  }

  /// The lanes share the choices.
  FUSEDOPS_DEVICE void write_choices(index_t token, float* own, float share, bool counts) const {
    const std::uint32_t* chosen_experts = as_words(own + layout.chosen_experts);
    const std::uint32_t* chosen_keys = as_words(own + layout.chosen_keys);
    const auto score_of = [&](int place) {
      const float ranked = value_of_key(chosen_keys[place]);
      if (kind == moe_score::softmax_of_chosen) return fast_exp(ranked - value_of_key(chosen_keys[0]));
      return chosen_keys[place] == nan_key ? ranked : own[chosen_experts[place]];  // or a bias could hide its NaN
    };
    if (kind != moe_score::softmax_of_all) {
      float sum = 0;
      FUSEDOPS_NO_UNROLL
      for (int place = lane_in_wave(); place < k(); place += device::wave_size()) sum += score_of(place);
      share = k() > 1 ? score_function::share_of(sum_in_wave(sum)) : 1;
    }
    FUSEDOPS_NO_UNROLL
    for (int place = lane_in_wave(); place < k(); place += device::wave_size()) {
      element_at(experts, token, place) = static_cast<Index>(chosen_experts[place]);
      element_at(weights, token, place) = score_of(place) * share * scaling_factor;
      if (counts) (own + layout.counts)[chosen_experts[place]] += 1;
    }
  }

  FUSEDOPS_DEVICE void publish(index_t block, int waves) const {
    const float* all = device::shared<float>(0, waves * layout.words);
    device::sync_block();
    FUSEDOPS_NO_UNROLL
    for (int expert = device::thread_index(); expert < aux.stride; expert += device::block_threads()) {
      float probability = 0;
      float count = 0;
      for (int wave = 0; wave < waves; ++wave) {
        probability += all[wave * layout.words + layout.probability_sums + expert];
        count += all[wave * layout.words + layout.counts + expert];
      }
      aux.row(0, block)[expert] = probability;
      aux.row(1, block)[expert] = count;
    }
  }
};

struct aux_loss_terms {
  const float* probability_sums;
  const float* counts;
  float factor;
  float* loss;

  FUSEDOPS_DEVICE float term(index_t expert) const { return probability_sums[expert] * counts[expert]; }
  FUSEDOPS_DEVICE void finish(float sum) const { *loss = factor * sum; }
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
