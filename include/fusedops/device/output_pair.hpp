// Two results of one kernel, each with an output of its own.
#pragma once

#include "summed_output.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

template <class Pack>
struct value_pair {
  Pack first, second;
};

template <bool First, class Pack, int Lines>
FUSEDOPS_DEVICE cell<Pack, Lines> side_of(const cell<value_pair<Pack>, Lines>& pairs) {
  cell<Pack, Lines> side;
  FUSEDOPS_UNROLL
  for (int line = 0; line < Lines; ++line) side.line[line] = First ? pairs.line[line].first : pairs.line[line].second;
  return side;
}

/// Either or both may be a `summed_output`, and then the pair has that one's calls.
template <class First, class Second>
struct output_pair {
  using totals = value_pair<floats<cell_cols>>;
  static constexpr output_needs needs = needs_of<First>() | needs_of<Second>() | output_needs{output_needs::cells};
  First first;
  Second second;

  template <class Place, class Cell>
  FUSEDOPS_DEVICE void store_cell(const Place& place, const Cell& pairs) const {
    totals unused{};
    add(place, pairs, unused);
  }

  void claim(workspace_claims& claims) {
    if constexpr (has_sums<First>) first.claim(claims);
    if constexpr (has_sums<Second>) second.claim(claims);
  }

  template <class Arch>
  void conclude(call<Arch>& op) const {
    if constexpr (has_sums<First>) first.conclude(op);
    if constexpr (has_sums<Second>) second.conclude(op);
  }

  template <class Place, class Cell>
  FUSEDOPS_DEVICE void add(const Place& place, const Cell& pairs, totals& own) const {
    add_to(first, place, side_of<true>(pairs), own.first);
    add_to(second, place, side_of<false>(pairs), own.second);
  }

  template <class Place>
  FUSEDOPS_DEVICE void publish(const Place& place, const totals& own) const {
    if constexpr (has_sums<First>) first.publish(place, own.first);
    if constexpr (has_sums<Second>) second.publish(place, own.second);
  }

 private:
  template <class Output, class Place, class Cell>
  FUSEDOPS_DEVICE static void add_to(const Output& output, const Place& place, const Cell& values,
                                     [[maybe_unused]] floats<cell_cols>& own) {
    if constexpr (has_sums<Output>) {
      output.add(place, values, own);
    } else {
      detail::store_cell(output, place, values);
    }
  }
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
