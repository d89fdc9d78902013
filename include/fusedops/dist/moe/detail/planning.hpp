// Fills a plan's tables, by a stable sort of the leaders by rank. Its cost does not grow with tokens times ranks.
#pragma once

#include "../../../arch/sort.hpp"
#include "plan_tables.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// A thread for each choice. A leader's key is its rank, and that of any other choice sorts behind all ranks.
template <class Index>
struct find_leaders_kernel {
  matrix_view<const Index> experts;
  plan_sizes sizes;
  divisor per_token;
  divisor per_rank;
  plan_tables tables;
  std::uint32_t* keys;
  std::uint32_t* choices;
  std::uint32_t* fault_word;

  FUSEDOPS_DEVICE void operator()(index_t block) const {
    const index_t index = plan_entry(block);
    if (index >= experts.rows * experts.cols) return;
    const auto choice = static_cast<std::uint32_t>(index);
    const index_t token = per_token.quotient(choice);
    const auto j = static_cast<int>(per_token.remainder(choice));
    const index_t expert = element_at(experts, token, j);
    if (is_bad_index(expert, sizes.experts)) report_bad_index(fault_word);
    const bool exists = is_below(expert, sizes.experts);
    const std::uint32_t rank = rank_of(expert);
    int leader = 0;
    while (leader < j && rank_of(element_at(experts, token, leader)) != rank) ++leader;

    tables.local_experts[index] =
        exists ? static_cast<int>(per_rank.remainder(static_cast<std::uint32_t>(expert))) : nowhere;
    tables.leaders[index] = exists ? leader : nowhere;
    keys[index] = leader == j ? rank : no_rank();
    choices[index] = choice;
  }

 private:
  FUSEDOPS_DEVICE std::uint32_t no_rank() const { return static_cast<std::uint32_t>(sizes.ranks); }

  FUSEDOPS_DEVICE std::uint32_t rank_of(index_t expert) const {
    return is_below(expert, sizes.experts) ? per_rank.quotient(static_cast<std::uint32_t>(expert)) : no_rank();
  }
};

/// Thread i has the i-th place of the sorted list, the i-th slot and the i-th rank, as far as each exists.
struct assign_slots_kernel {
  const std::uint32_t* sorted_keys;
  const std::uint32_t* sorted_choices;
  int places;
  int slots;
  int ranks;
  int capacity;  ///< or 0 for exact counts, where a place is its own slot
  int pitch;
  plan_tables tables;
  std::int32_t* counts;
  std::int32_t* dropped;
  std::uint32_t* fault_word;

  FUSEDOPS_DEVICE void operator()(index_t block) const {
    const index_t index = plan_entry(block);
    const auto own = static_cast<int>(index);
    if (index < places) tables.slots[sorted_choices[own]] = slot_at(own);
    if (index < slots) tables.slot_leaders[own] = leader_in(own);
    if (index < ranks) count_rows_for(own);
  }

 private:
  FUSEDOPS_DEVICE int rank_at(int place) const { return static_cast<int>(sorted_keys[place]); }
  FUSEDOPS_DEVICE int places_before(int rank) const { return keys_below(sorted_keys, places, rank); }

  FUSEDOPS_DEVICE int slot_at(int place) const {
    const int rank = rank_at(place);
    if (rank == ranks) return nowhere;
    if (capacity == 0) return place;
    const int in_run = place - places_before(rank);
    return in_run < capacity ? rank * pitch + in_run : nowhere;
  }

  FUSEDOPS_DEVICE int leader_in(int slot) const {
    if (capacity == 0) return rank_at(slot) < ranks ? static_cast<int>(sorted_choices[slot]) : nowhere;
    const int rank = slot / pitch;
    const int in_run = slot % pitch;
    const int first = places_before(rank);
    const bool is_used = in_run < smaller(capacity, places - first) && rank_at(first + in_run) == rank;
    return is_used ? static_cast<int>(sorted_choices[first + in_run]) : nowhere;
  }

  FUSEDOPS_DEVICE void count_rows_for(int rank) const {
    const int wanted = places_before(rank + 1) - places_before(rank);
    const int excess = capacity == 0 ? 0 : larger(wanted - capacity, 0);
    if (capacity == 0) counts[rank] = wanted;
    if (dropped != nullptr) {
      dropped[rank] = excess;
    } else if (excess > 0) {
      atomic_or(fault_word, fault::group_size_out_of_range);
    }
  }
};

struct planning_scratch {
  pair_sort<std::uint32_t> sort;
  std::int32_t* counts;  ///< the rows for each rank, and then those from each
};

template <class Arch>
planning_scratch claim_planning(const basic_context<Arch>& ctx, workspace_claims& claims, const plan_sizes& sizes) {
  return {{claims, ctx.stream(), static_cast<int>(sizes.choices()), sizes.ranks},
          claims.take<std::int32_t>(sizes.is_fixed() ? 0 : 2 * index_t{sizes.ranks})};
}

/// At a fixed capacity, `dropped` and the fault word must not both be null.
template <class Arch, class Index>
void launch_planning(call<Arch>& op, matrix_view<const Index> experts, const plan_sizes& sizes,
                     const planning_scratch& scratch, const plan_tables& tables, std::int32_t* dropped) {
  const auto& sort = scratch.sort;
  std::uint32_t* fault_word = op.context().fault_word();
  launch_for_entries(op, sort.count,
                     find_leaders_kernel<Index>{experts, sizes, divisor(static_cast<std::uint32_t>(sizes.k)),
                                                divisor(static_cast<std::uint32_t>(sizes.experts / sizes.ranks)),
                                                tables, sort.keys, sort.values, fault_word});
  sort.launch(op);
  const auto slots = static_cast<int>(sizes.most_slots());
  launch_for_entries(op, larger(larger(sort.count, slots), sizes.ranks),
                     assign_slots_kernel{sort.sorted_keys, sort.sorted_values, sort.count, slots, sizes.ranks,
                                         static_cast<int>(sizes.capacity), static_cast<int>(sizes.pitch()), tables,
                                         scratch.counts, dropped, fault_word});
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
