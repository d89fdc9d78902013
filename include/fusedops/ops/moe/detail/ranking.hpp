// A wave takes the best entries of a list in shared memory, one after another.
//
// Entries are integer keys, in which NaN has a place too, so that no value can make two choices equal. Each lane owns
// packs of four and remembers its best. A choice costs two reductions, and only its owner looks at its keys again.
#pragma once

#include "../../../device/math.hpp"
#include "../../../device/team.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

inline constexpr int rank_pack = 4;

/// Below the key of any value: of an entry that has been taken, is ruled out, or is padding.
inline constexpr std::uint32_t no_key = 0;
inline constexpr std::uint32_t nan_key = ~0U;

/// Ordered as the values are, with both zeros equal and NaN on top.
FUSEDOPS_DEVICE std::uint32_t key_of(float value) {
  const std::uint32_t magnitude = bits_in(value) & 0x7FFFFFFFU;
  const std::uint32_t key = bits_in(value) != magnitude ? 0x80000000U - magnitude : 0x80000000U + magnitude;
  return magnitude > 0x7F800000U ? nan_key : key;
}

FUSEDOPS_DEVICE float value_of_key(std::uint32_t key) {
  return float_of(key >= 0x80000000U ? key - 0x80000000U : 0U - key);
}

/// Calls `visit(first)` for each of the calling lane's packs in a list of `count`.
template <class Visit>
FUSEDOPS_DEVICE void each_own_pack(int count, Visit visit) {
  FUSEDOPS_NO_UNROLL
  for (int first = rank_pack * lane_in_wave(); first < count; first += rank_pack * device::wave_size()) visit(first);
}

/// Calls `take(place, index, key)` for the `wanted` best of `count` keys, best first, in the lane that owns each. Ties
/// go to the lower index, and the keys that are taken become `no_key`. The whole wave must call it.
template <class Take>
FUSEDOPS_DEVICE void take_best(std::uint32_t* keys, int count, int wanted, Take take) {
  std::uint32_t best = no_key;
  int best_index = -1;
  const auto find_own_best = [&] {
    best = no_key;
    best_index = -1;
    each_own_pack(count, [&](int first) {
      const words<rank_pack> own = load_words<rank_pack>(keys + first);
      FUSEDOPS_UNROLL
      for (int i = 0; i < rank_pack; ++i) {
        best_index = own.word[i] > best ? first + i : best_index;
        best = larger(best, own.word[i]);
      }
    });
  };
  find_own_best();
  FUSEDOPS_NO_UNROLL
  for (int place = 0; place < wanted; ++place) {
    const std::uint32_t claim = best == largest_in_wave(best) ? ~static_cast<std::uint32_t>(best_index) : 0;
    if (claim != largest_in_wave(claim)) continue;
    take(place, best_index, best);
    keys[best_index] = no_key;
    find_own_best();
  }
}

/// Experts in equal runs, of which a token may use only the best few.
struct expert_groups {
  int count;
  int chosen;
  int size;
  int summed;      ///< a group's score is the sum of this many of its best values
  int lane_shift;  ///< 2^lane_shift lanes share a group
  divisor per_group;

  /// Rules out the keys of all other groups. `group_keys` has room for whole packs. The whole wave must call it.
  FUSEDOPS_DEVICE void keep_best(std::uint32_t* keys, std::uint32_t* group_keys) const {
    device::sync_wave();
    FUSEDOPS_NO_UNROLL
    for (int first = 0; first < round_up(count, rank_pack); first += device::wave_size() >> lane_shift) {
      const int group = first + (lane_in_wave() >> lane_shift);
      const std::uint32_t key = first < count ? key_of(score(keys, group)) : no_key;
      if (lane_in_group() == 0 && group < round_up(count, rank_pack)) group_keys[group] = group < count ? key : no_key;
    }
    device::sync_wave();
    take_best(group_keys, count, chosen, [](int /*place*/, int /*group*/, std::uint32_t /*key*/) {});
    device::sync_wave();
    each_own_pack(count * size, [&](int first) {
      words<rank_pack> own = load_words<rank_pack>(keys + first);
      FUSEDOPS_UNROLL
      for (int i = 0; i < rank_pack; ++i) {
        const auto expert = static_cast<std::uint32_t>(smaller(first + i, count * size - 1));
        own.word[i] = group_keys[per_group.quotient(expert)] == no_key ? own.word[i] : no_key;
      }
      store_words(keys + first, own);
    });
  }

 private:
  FUSEDOPS_DEVICE int lane_in_group() const { return lane_in_wave() & ((1 << lane_shift) - 1); }

  /// Each round finds the best entry below the last one. With its position beside it, no two entries are equal.
  FUSEDOPS_DEVICE float score(const std::uint32_t* keys, int group) const {
    // Groups start in the same bank of shared memory, so each begins its walk elsewhere.
    const auto turn = static_cast<int>(per_group.remainder(static_cast<std::uint32_t>(group << lane_shift)));
    std::uint64_t last = ~std::uint64_t{0};
    float sum = 0;
    FUSEDOPS_NO_UNROLL
    for (int round = 0; round < summed; ++round) {
      std::uint64_t best = 0;
      for (int i = group < count ? lane_in_group() : size; i < size; i += 1 << lane_shift) {
        const std::uint32_t key = keys[group * size + (i + turn < size ? i + turn : i + turn - size)];
        const std::uint64_t entry = std::uint64_t{key} << 32 | static_cast<std::uint32_t>(i);
        best = entry < last ? larger(best, entry) : best;
      }
      FUSEDOPS_NO_UNROLL
      for (int distance = 1; distance < 1 << lane_shift; distance *= 2) {
        best = larger(best, shuffle_across(best, distance));
      }
      last = best;
      sum += value_of_key(static_cast<std::uint32_t>(best >> 32));
    }
    return sum;
  }
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
