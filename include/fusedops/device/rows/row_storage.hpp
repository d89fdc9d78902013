// Where a row stays between a formula's passes over it: held_row, parked_row or unkept_row. All offer the same calls:
//
//   first_pass(f)            loads the row; f(site, floats) for each of the thread's packs that exists
//   next_pass(f)             the same again, from wherever the row was kept
//   output_pass(output, f)   the last pass, which stores the floats that f returns; lanes without a pack call f too
//   columns(vector)          a function from site to floats, for a per-column vector
//   beside<Parks>(input)     a function from site to pack, for a second matrix. Call it before the first pass. With
//                            `Parks` it is read only once, for which the formula's `needs` must have two `kept_rows`
//
// This file has what they share, and the simplest of them.
#pragma once

#include "layout.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

template <class Input>
inline constexpr int input_pack_size = pack_size_for<typename Input::value_type>();

template <class T>
struct loaded_columns {
  vector_view<const T> view;

  template <class Site>
  FUSEDOPS_DEVICE floats<Site::size> operator()(const Site& at) const {
    return to_floats(load_pack(view, at));
  }
};

template <class Input>
struct loaded_packs {
  Input input;

  template <class Site>
  FUSEDOPS_DEVICE auto operator()(const Site& at) const {
    return input.load(at);
  }
};

/// `output_pass` for any output of a row op. One that scales by the row costs a pass and a reduction more.
template <class Row, class Output, class Visit>
FUSEDOPS_DEVICE void write_row(Row& row, [[maybe_unused]] detail::team& team, const Output& output, Visit visit) {
  if constexpr (needs_of<Output>().any(output_needs::whole_row)) {
    float amax = 0;
    row.next_pass([&](const auto& at, const auto& x) { amax = larger_magnitude(amax, amax_of(at, visit(at, x))); });
    row.output_pass(output.with_row_amax(team.amax(amax)), visit);
  } else {
    row.output_pass(output, visit);
  }
}

/// A row inside a user's kernel, whose shared memory is not ours and whose tensors may be in it. Every pass reads.
template <class Input>
class unkept_row {
 public:
  static constexpr int pack_size = input_pack_size<Input>;
  static constexpr int held_slots = 0;
  using walk_type = row_walk<pack_size, false>;

  FUSEDOPS_DEVICE unkept_row(const Input& input, const walk_type& walk) : input_(input), walk_(walk) {}

  FUSEDOPS_DEVICE const walk_type& walk() const { return walk_; }

  template <class T>
  FUSEDOPS_DEVICE loaded_columns<T> columns(vector_view<const T> view) const {
    return {view};
  }

  template <bool Parks, class Other>
  FUSEDOPS_DEVICE loaded_packs<Other> beside(const Other& other) const {
    return {other};
  }

  template <class Visit>
  FUSEDOPS_DEVICE void first_pass(Visit visit) const {
    for (int slot = 0; walk_.wave_has(slot); ++slot) {
      const auto at = walk_.at(slot);
      const floats<pack_size> values = finish_load(input_, at, input_.load(at));
      if (at.count > 0) visit(at, values);
    }
    device::sync_wave();  // `after_load` has lanes store for their neighbours, who read it back
  }

  template <class Visit>
  FUSEDOPS_DEVICE void next_pass(Visit visit) const {
    for (int slot = 0; walk_.wave_has(slot); ++slot) {
      const auto at = walk_.at(slot);
      const floats<pack_size> values = to_floats(reload(input_, at, 0));
      if (at.count > 0) visit(at, values);
    }
  }

  template <class Output, class Visit>
  FUSEDOPS_DEVICE void output_pass(const Output& output, Visit visit) const {
    for (int slot = 0; walk_.wave_has(slot); ++slot) {
      const auto at = walk_.at(slot);
      output.store(at, visit(at, to_floats(reload(input_, at, 0))));
    }
  }

 private:
  const Input& input_;
  walk_type walk_;
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
