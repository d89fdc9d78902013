// What a plan keeps on the device. A "slot" is a row of the buffer that a rank sends from, and that rows return to.
//
// Of a token's choices on one rank, the first is the "leader", and only it has a slot. Slots are ordered by rank and
// then by token. That makes them a row map, which the kernels of permuting and unpermuting can follow.
#pragma once

#include "../../../ops/moe/detail/map_reader.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// For the kernels that have a thread for each entry of a small table.
inline constexpr int plan_threads = 256;

struct plan_sizes {
  index_t tokens;
  index_t k;
  index_t experts;
  index_t capacity;
  int ranks;

  FUSEDOPS_HOST_DEVICE bool is_fixed() const { return capacity != 0; }

  /// From one rank's slots to the next one's, at a fixed capacity. `copy_tokens` finds the rows to clear only if they
  /// come last in each run of k, so no such run may span two ranks.
  [[nodiscard]] index_t pitch() const { return round_up(capacity, k); }

  /// Whether every choice, of a token or of a slot, has a 32-bit number.
  [[nodiscard]] bool fit() const {
    if (ranks < 1 || tokens < 0 || k < 1 || capacity < 0 || larger(k, capacity) > max_choices) return false;
    return tokens <= max_choices / k && pitch() <= max_choices / k / ranks;
  }

  // Both are 0 for sizes that a call would refuse, so that a size query need not check them.
  [[nodiscard]] index_t choices() const { return fit() ? tokens * k : 0; }
  [[nodiscard]] index_t most_slots() const {
    if (!fit()) return 0;
    return is_fixed() ? ranks * pitch() : tokens * smaller<index_t>(k, ranks);
  }
};

/// The first three have an entry for each choice.
struct plan_tables {
  std::int32_t* local_experts;  ///< the expert's number on its rank
  std::int32_t* leaders;        ///< the leader's j, or `nowhere` without an expert
  std::int32_t* slots;          ///< `nowhere` but for a leader that was not dropped
  std::int32_t* slot_leaders;   ///< for each slot: token * k + j, or `nowhere` if it is unused
};

inline plan_tables claim_plan_tables(workspace_claims& claims, const plan_sizes& sizes) {
  return {claims.take<std::int32_t>(sizes.choices()), claims.take<std::int32_t>(sizes.choices()),
          claims.take<std::int32_t>(sizes.choices()), claims.take<std::int32_t>(sizes.most_slots())};
}

FUSEDOPS_DEVICE index_t plan_entry(index_t block) { return block * plan_threads + device::thread_index(); }

template <class Arch, class Kernel>
void launch_for_entries(call<Arch>& op, index_t entries, const Kernel& kernel) {
  op.launch({ceil_div(entries, plan_threads), plan_threads}, kernel);
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
