// The threads that share a row, and their reductions: part of a wave, a whole block, or a cluster of blocks.
// The order of every reduction is fixed by the team's size, so results are reproducible.
#pragma once

#include "amax.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {
struct team_access;
}  // namespace detail

namespace device {

/// Shared memory for a team that is larger than a wave. It needs no initialization.
struct alignas(16) team_scratch {
  static constexpr int max_values = 4;
  // Reductions alternate between two halves, so that each needs only one barrier.
  float of_wave[2][32][max_values];
  float of_block[2][8][max_values];
};

/// The threads of a user's kernel that share a row. It has no state, so it may be copied, or made for each call.
class team {
 public:
  /// The calling wave.
  FUSEDOPS_DEVICE static team of_wave() { return team(nullptr); }

  /// The calling block, whose size must be a multiple of the wave size.
  FUSEDOPS_DEVICE static team of_block(team_scratch& scratch) { return team(&scratch); }

  FUSEDOPS_DEVICE int lanes() const { return scratch_ != nullptr ? block_threads() : wave_size(); }
  FUSEDOPS_DEVICE int lane() const { return thread_index() % lanes(); }

 private:
  friend struct detail::team_access;

  FUSEDOPS_DEVICE explicit team(team_scratch* scratch) : scratch_(scratch) {}

  team_scratch* scratch_;
};

}  // namespace device

namespace FUSEDOPS_DETAIL {

/// Unsigned, which makes the division one shift.
FUSEDOPS_DEVICE int waves_in(int threads) {
  return static_cast<int>(static_cast<unsigned>(threads) / static_cast<unsigned>(device::wave_size()));
}

FUSEDOPS_DEVICE int lane_in_wave() { return device::thread_index() & (device::wave_size() - 1); }

class team {
 public:
  /// `lanes` threads in each of `blocks` blocks: a power of two up to the wave size, or the whole block.
  FUSEDOPS_DEVICE team(int lane, int lanes, device::team_scratch* scratch, int rank = 0, int blocks = 1)
      : lane_(lane), lanes_(lanes), rank_(rank), blocks_(blocks), scratch_(scratch) {
    if (blocks > 1) announce_start_to_cluster();
  }

  // A copy would forget which half of the scratch is still being read.
  team(const team&) = delete;
  team& operator=(const team&) = delete;

  FUSEDOPS_DEVICE int lane() const { return lane_; }
  FUSEDOPS_DEVICE int lanes() const { return lanes_; }
  FUSEDOPS_DEVICE int rank() const { return rank_; }
  FUSEDOPS_DEVICE bool is_leader() const { return lane_ == 0 && rank_ == 0; }

  /// The first reduction would do this. A kernel that reduces in a loop calls it before, to keep the test out of it.
  FUSEDOPS_DEVICE void await_other_blocks() {
    if (blocks_ > 1 && !others_started_) await_cluster_start();
    others_started_ = true;
  }

  /// Every thread gets the result. `combine` must leave a value unchanged when the other is `identity`.
  template <int Count, class Combine>
  FUSEDOPS_DEVICE floats<Count> reduce(floats<Count> values, const floats<Count>& identity, Combine combine) {
    static_assert(Count <= device::team_scratch::max_values);
    if (lanes_ < device::wave_size()) return across_lanes(values, lanes_, combine);
    values = across_wave(values, combine);
    if (lanes_ == device::wave_size()) return values;

    half_ ^= 1;
    if ((lane_ & (device::wave_size() - 1)) == 0) {
      FUSEDOPS_UNROLL
      for (int i = 0; i < Count; ++i) scratch_->of_wave[half_][waves_in(lane_)][i] = values[i];
    }
    device::sync_block();
    values = across_slots(scratch_->of_wave[half_], waves_in(lanes_), identity, combine);
    if (!has_clusters() || blocks_ == 1) return values;

    await_other_blocks();
    if (lane_ < blocks_) {
      FUSEDOPS_UNROLL
      for (int i = 0; i < Count; ++i) store_in_block(lane_, &scratch_->of_block[half_][rank_][i], values[i]);
    }
    sync_cluster();
    return across_slots(scratch_->of_block[half_], blocks_, identity, combine);
  }

  template <int Count>
  FUSEDOPS_DEVICE floats<Count> sum(const floats<Count>& values) {
    return reduce(values, floats<Count>{}, [](floats<Count> a, const floats<Count>& b) {
      FUSEDOPS_UNROLL
      for (int i = 0; i < Count; ++i) a[i] += b[i];
      return a;
    });
  }

  FUSEDOPS_DEVICE float sum(float value) { return sum(floats<1>{{value}})[0]; }

  /// It passes over NaN. No value is below `lowest`.
  FUSEDOPS_DEVICE float largest(float own, float lowest) {
    return reduce(floats<1>{{own}}, floats<1>{{lowest}},
                  [](floats<1> a, floats<1> b) { return floats<1>{{fmaxf(a[0], b[0])}}; })[0];
  }

  FUSEDOPS_DEVICE float amax(float own) {
    return reduce(floats<1>{{own}}, floats<1>{},
                  [](floats<1> a, floats<1> b) { return floats<1>{{larger_magnitude(a[0], b[0])}}; })[0];
  }

 private:
  /// A loop around a short combination costs more than the combination.
  static constexpr int most_unrolled_values = 2;

  /// A butterfly over groups of `width` lanes, rounded up to a power of two.
  template <int Count, class Combine>
  FUSEDOPS_DEVICE static floats<Count> across_lanes(floats<Count> values, int width, Combine combine) {
    FUSEDOPS_NO_UNROLL
    for (int distance = 1; distance < width; distance *= 2) {
      values = combine(values, shuffle_across(values, distance));
    }
    return values;
  }

  template <int Count, class Combine>
  FUSEDOPS_DEVICE static floats<Count> across_wave(floats<Count> values, Combine combine) {
    if constexpr (Count > most_unrolled_values) {
      return across_lanes(values, device::wave_size(), combine);
    } else {
      FUSEDOPS_UNROLL
      for (int distance = 1; distance < 64; distance *= 2) {
        if (distance < device::wave_size()) values = combine(values, shuffle_across(values, distance));
      }
      return values;
    }
  }

  template <int Count, class Combine>
  FUSEDOPS_DEVICE floats<Count> across_slots(const float (*slots)[device::team_scratch::max_values], int count,
                                             floats<Count> values, Combine combine) const {
    const int in_wave = lane_ & (device::wave_size() - 1);
    if (in_wave < count) {
      FUSEDOPS_UNROLL
      for (int i = 0; i < Count; ++i) values[i] = slots[in_wave][i];
    }
    if constexpr (Count > most_unrolled_values) {
      return device::shuffle(across_lanes(values, count, combine), 0);
    } else {
      return across_wave(values, combine);
    }
  }

  int lane_;
  int lanes_;
  int rank_;
  int blocks_;
  device::team_scratch* scratch_;
  int half_ = 0;
  bool others_started_ = false;
};

/// The calling block, with its scratch at the start of shared memory.
FUSEDOPS_DEVICE team block_team() {
  return {device::thread_index(), device::block_threads(), device::shared<device::team_scratch>(0)};
}

struct team_access {
  FUSEDOPS_DEVICE static device::team_scratch* scratch(device::team threads) { return threads.scratch_; }
};

/// For one call from a user's kernel. Other waves may still be reading the scratch for the call before.
FUSEDOPS_DEVICE team start_team(device::team threads) {
  if (team_access::scratch(threads) != nullptr) device::sync_block();
  return {threads.lane(), threads.lanes(), team_access::scratch(threads)};
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
