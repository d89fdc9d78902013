// A stable sort of the choices by expert. A choice's place in the sorted list is its row.
#pragma once

#include "../../../arch/sort.hpp"
#include "../../../device/team.hpp"
#include "map_reader.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

inline constexpr int sorting_threads = 256;

/// A choice without an expert gets the key `expert_count`, which sorts it behind all others.
template <class Index>
struct choice_keys_kernel {
  matrix_view<const Index> experts;
  divisor per_token;
  index_t expert_count;
  std::uint32_t* keys;
  std::uint32_t* choices;
  std::uint32_t* fault_word;

  FUSEDOPS_DEVICE void operator()(index_t block) const {
    const index_t index = block * sorting_threads + device::thread_index();
    if (index >= experts.rows * experts.cols) return;
    const auto choice = static_cast<std::uint32_t>(index);
    const index_t expert =
        element_at(experts, per_token.quotient(choice), static_cast<int>(per_token.remainder(choice)));
    if (is_bad_index(expert, expert_count)) report_bad_index(fault_word);
    keys[index] = static_cast<std::uint32_t>(is_below(expert, expert_count) ? expert : expert_count);
    choices[index] = choice;
  }
};

/// The first blocks have a wave for each group, and the others a thread for each place in the sorted list.
template <class Size>
struct fill_map_kernel {
  const std::uint32_t* sorted_keys;
  const std::uint32_t* sorted_choices;
  int count;
  divisor per_token;
  moe_row_map map;
  vector_view<Size> group_sizes;
  index_t group_blocks;

  FUSEDOPS_DEVICE void operator()(index_t block) const {
    if (block < group_blocks) {
      measure_group(block * waves_in(sorting_threads) + waves_in(device::thread_index()));
    } else {
      link((block - group_blocks) * sorting_threads + device::thread_index());
    }
  }

 private:
  FUSEDOPS_DEVICE void link(index_t place) const {
    const bool is_kept = place < count && place < map.choices.size && sorted_keys[place] < group_sizes.size;
    const std::uint32_t choice = place < count ? sorted_choices[place] : 0;
    if (place < map.choices.size) map.choices.data[place] = is_kept ? static_cast<int>(choice) : nowhere;
    if (place >= count) return;
    element_at(map.rows, per_token.quotient(choice), static_cast<int>(per_token.remainder(choice))) =
        is_kept ? static_cast<int>(place) : nowhere;
  }

  FUSEDOPS_DEVICE void measure_group(index_t group) const {
    if (group >= group_sizes.size) return;
    const index_t size = rows_before(group + 1) - rows_before(group);
    if (lane_in_wave() == 0) group_sizes.data[group] = static_cast<Size>(size);
  }

  /// A search in which each lane tries a place, because a binary one would wait for memory five times as often.
  FUSEDOPS_DEVICE index_t rows_before(index_t group) const {
    const index_t rows = smaller<index_t>(count, map.choices.size);
    index_t known = 0;
    for (index_t span = rows; span > 0;) {
      const index_t step = ceil_div(span, device::wave_size());
      const index_t tried = known + (lane_in_wave() + 1) * step;
      const bool is_before = tried <= rows && sorted_keys[tried - 1] < group;
      known = largest_in_wave(static_cast<std::uint32_t>(is_before ? tried : known));
      span = step - 1;
    }
    return known;
  }
};

/// Of experts and choices. It takes any shapes, so that the size query need not check them.
template <class Arch>
pair_sort<std::uint32_t> claim_sort(const basic_context<Arch>& ctx, workspace_claims& claims, extents experts,
                                    index_t expert_count) {
  const auto limited = [](index_t count) { return clamped<index_t>(count, 0, max_choices); };
  return {claims, ctx.stream(), static_cast<int>(limited(limited(experts.rows) * limited(experts.cols))),
          limited(expert_count)};
}

template <class Arch, class Index, class Size>
void launch_sorting(call<Arch>& op, matrix_view<const Index> experts, const moe_row_map& map,
                    vector_view<Size> group_sizes) {
  if (!op.ok()) return;
  workspace_claims claims = op.claims();
  const auto sort = claim_sort(op.context(), claims, shape_of(experts), group_sizes.size);
  op.uses_workspace(claims.needed());
  std::uint32_t* fault_word = op.uses_fault_word();
  if (!op.ready()) return;

  const divisor per_token(static_cast<std::uint32_t>(experts.cols));
  op.launch({ceil_div(index_t{sort.count}, sorting_threads), sorting_threads},
            choice_keys_kernel<Index>{experts, per_token, group_sizes.size, sort.keys, sort.values, fault_word});
  sort.launch(op);
  const index_t group_blocks = ceil_div(group_sizes.size, sorting_threads / op.facts().wave_size);
  const index_t places = larger<index_t>(sort.count, map.choices.size);
  op.launch({group_blocks + ceil_div(places, sorting_threads), sorting_threads},
            fill_map_kernel<Size>{sort.sorted_keys, sort.sorted_values, sort.count, per_token, map, group_sizes,
                                  group_blocks});
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
