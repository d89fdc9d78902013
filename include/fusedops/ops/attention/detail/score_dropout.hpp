// Which probabilities dropout keeps. That follows from the site alone, so all kernels agree on every target.
//
// One Philox call serves eight sites of a 16 x 16 tile: queries 8 apart, and two pairs of neighbouring keys 8 apart.
// Each lane makes one of a tile's 32 calls, and fetches the bits of its own sites from the lanes that made theirs.
#pragma once

#include "score_strip.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// What the probabilities that are kept are multiplied by.
template <class Rules>
FUSEDOPS_DEVICE float dropout_factor([[maybe_unused]] const Rules& rules) {
  if constexpr (rule_facts<Rules>::dropouts > 0) {
    const float probability = find_rule<is_dropout>(rules).probability;
    return probability < 1 ? divide(1, 1 - probability) : 0;
  } else {
    return 1;
  }
}

/// A bit for each of the eight sites of a call. `threshold` is from 1 to 65536.
FUSEDOPS_DEVICE std::uint32_t draw_kept_sites(const random_key& key, int query_group, int key_group,
                                              std::uint32_t threshold) {
  const words<4> drawn = philox(key, static_cast<std::uint32_t>(key_group), static_cast<std::uint32_t>(query_group));
  std::uint32_t bits = 0;
  FUSEDOPS_UNROLL
  for (int i = 0; i < 8; ++i) {
    // A half at the top of a word needs no mask, because the bits below it cannot change the comparison.
    if (drawn.word[i / 2] << (i % 2 == 0 ? 16 : 0) > (threshold << 16) - 1) bits |= 1U << i;
  }
  return bits;
}

/// Bit i % 32 of word i / 32 is set if the lane's score i is kept. The whole wave calls it.
template <class Strip, class Inputs>
FUSEDOPS_DEVICE words<ceil_div(Strip::count, 32)> kept_scores(const Inputs& in, const Strip& strip) {
  constexpr int per_tile = Strip::layout::per_tile;
  constexpr int tiles = Strip::width / 16;
  constexpr int tiles_per_word = 32 / per_tile;
  const attention_dropout& dropout = find_rule<is_dropout>(in.rules);
  const auto threshold = static_cast<std::uint32_t>(multiply_add(dropout.probability, 65536, 0.5F));
  random_key key = resolved(dropout.key);
  key.seed += static_cast<std::uint64_t>(index_t{strip.sequence} * in.heads + strip.head) * 0x9E3779B97F4A7C15U;

  const int call = Strip::lane() % 32;
  words<ceil_div(Strip::count, 32)> kept{};
  if (threshold == 0) {
    for (std::uint32_t& word : kept.word) word = ~0U;
    return kept;
  }
  FUSEDOPS_UNROLL
  for (int first = 0; first < tiles; first += 4) {
    std::uint32_t drawn = 0;
    FUSEDOPS_NO_UNROLL
    for (int some = 0; some < smaller(4, tiles - first); some += Strip::draws_at_once) {
      FUSEDOPS_UNROLL
      for (int tile = some; tile < some + Strip::draws_at_once; ++tile) {
        const int position = strip.first_position + 16 * (first + tile);
        const int first_query = Strip::of_queries ? strip.first_line : position;
        const int first_key = Strip::of_queries ? position : strip.first_line;
        drawn |= draw_kept_sites(key, first_query / 2 + call / 4, first_key / 4 + call % 4, threshold) << (8 * tile);
      }
    }
    if constexpr (Strip::of_queries && std::is_same_v<typename Strip::layout, mma_lines>) {
      kept.word[first / 4] = drawn;
    } else {
      FUSEDOPS_UNROLL
      for (int i = 0; i < per_tile; ++i) {
        const int query = strip.query(i) & 15;
        const int key_in_tile = strip.key(i) & 15;
        std::uint32_t own = device::shuffle(drawn, 4 * (query % 8) + key_in_tile % 8 / 2);
        own = own >> (4 * (key_in_tile / 8) + 2 * (query / 8) + key_in_tile % 2) & 0x01010101U;
        if constexpr (per_tile == 4)
          own = (own & 1U) | (own >> 4 & 0x10U) | (own >> 8 & 0x100U) | (own >> 12 & 0x1000U);
        kept.word[first / tiles_per_word] |= own << (first % tiles_per_word * per_tile + i);
      }
    }
  }
  return kept;
}

template <int Words>
FUSEDOPS_DEVICE bool has_bit(const words<Words>& bits, int i) {
  return (bits.word[i / 32] >> (i % 32) & 1U) != 0;
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
