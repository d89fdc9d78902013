// An aligned row in registers. row_storage.hpp describes the calls.
#pragma once

#include "row_storage.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

template <class T, int Size, int Slots>
struct held_columns {
  pack<T, Size> packs[Slots];

  template <class Site>
  FUSEDOPS_DEVICE floats<Size> operator()(const Site& at) const {
    return to_floats(packs[at.slot]);
  }
};

template <class T, int Size, int Slots>
struct held_packs {
  pack<T, Size> packs[Slots];

  template <class Site>
  FUSEDOPS_DEVICE pack<T, Size> operator()(const Site& at) {
    FUSEDOPS_UNROLL
    for (auto& word : packs[at.slot].word) word = kept(word);
    return packs[at.slot];
  }
};

/// A thread's slots as the lines of a cell.
template <int Size, int Slots>
struct slots_place {
  using site = slot_site<Size, true>;
  static constexpr int lines = Slots;
  const row_walk<Size, true>& walk;

  FUSEDOPS_DEVICE site at(int slot) const { return walk.at(slot); }
  FUSEDOPS_DEVICE bool has_left(int slot, int lanes) const { return walk.has_left(slot, lanes); }

  template <bool IsLong = false, class Line, class Visit>
  FUSEDOPS_DEVICE void each_line(const cell<Line, Slots>& values, Visit visit) const {
    FUSEDOPS_UNROLL
    for (int slot = 0; slot < Slots; ++slot) visit(at(slot), values.line[slot]);
  }
};

/// `Eager` also loads the per-column vectors before the reduction. That costs registers, and saves a small call a
/// sixth of its time.
template <class Input, int Slots, bool Eager>
class held_row {
 public:
  static constexpr int pack_size = input_pack_size<Input>;
  static constexpr int held_slots = Slots;
  using walk_type = row_walk<pack_size, true>;

  /// All loads are issued here, before anything waits for the first.
  FUSEDOPS_DEVICE held_row(const Input& input, const walk_type& walk)
      : input_(for_row(input, walk.row(), 0)), walk_(walk) {
    FUSEDOPS_UNROLL
    for (int slot = 0; slot < Slots; ++slot) packs_[slot] = input_.load(walk.at(slot));
  }

  FUSEDOPS_DEVICE const walk_type& walk() const { return walk_; }

  template <class T>
  FUSEDOPS_DEVICE auto columns(vector_view<const T> view) const {
    if constexpr (Eager) {
      held_columns<T, pack_size, Slots> held;
      FUSEDOPS_UNROLL
      for (int slot = 0; slot < Slots; ++slot) held.packs[slot] = load_pack(view, walk_.at(slot));
      return held;
    } else {
      return loaded_columns<T>{view};
    }
  }

  template <bool Parks, class Other>
  FUSEDOPS_DEVICE auto beside(const Other& other) const {
    const Other own = for_row(other, walk_.row(), 0);
    held_packs<element_t<Other>, pack_size, Slots> held;
    FUSEDOPS_UNROLL
    for (int slot = 0; slot < Slots; ++slot) held.packs[slot] = own.load(walk_.at(slot));
    return held;
  }

  template <class Visit>
  FUSEDOPS_DEVICE void first_pass(Visit visit) {
    FUSEDOPS_UNROLL
    for (int slot = 0; slot < Slots; ++slot) after_load(input_, walk_.at(slot), packs_[slot], 0);
    next_pass(visit);
  }

  template <class Visit>
  FUSEDOPS_DEVICE void next_pass(Visit visit) {
    FUSEDOPS_UNROLL
    for (int slot = 0; slot < Slots; ++slot) {
      if (walk_.has(slot)) visit(walk_.whole_at(slot), values_of(slot));
    }
  }

  template <class Output, class Visit>
  FUSEDOPS_DEVICE void output_pass(const Output& output, Visit visit) {
    store_slots(output, [&](const auto& at) { return visit(at, values_of(at.slot)); });
  }

  /// `output_pass` for a formula that has taken the row into registers of its own: `visit` gets only the site.
  template <class Output, class Visit>
  FUSEDOPS_DEVICE void store_slots(const Output& output, Visit visit) const {
    const Output own = for_row(output, walk_.row(), 0);
    FUSEDOPS_UNROLL
    for (int slot = 0; slot < Slots; ++slot) {
      if (slot == 0 || walk_.wave_has(slot)) own.store(walk_.at(slot), visit(walk_.at(slot)));
    }
  }

  /// What `output_pass` would store, as a cell.
  template <class Visit>
  FUSEDOPS_DEVICE cell<pack<float, pack_size>, Slots> results(Visit visit) {
    cell<pack<float, pack_size>, Slots> all;
    FUSEDOPS_UNROLL
    for (int slot = 0; slot < Slots; ++slot) {
      all.line[slot] = computed_pack(walk_.at(slot), visit(walk_.at(slot), values_of(slot)));
    }
    return all;
  }

 private:
  FUSEDOPS_DEVICE floats<pack_size> values_of(int slot) {
    FUSEDOPS_UNROLL
    for (auto& word : packs_[slot].word) word = kept(word);
    return to_floats(packs_[slot]);
  }

  Input input_;
  walk_type walk_;
  pack<typename Input::value_type, pack_size> packs_[Slots];
};

/// All slots are in registers, so an output that takes cells can share its work between them.
template <class Input, int Slots, bool Eager, class Output, class Visit>
FUSEDOPS_DEVICE void write_row(held_row<Input, Slots, Eager>& row, [[maybe_unused]] detail::team& team,
                               const Output& output, Visit visit) {
  if constexpr (needs_of<Output>().any(output_needs::cells)) {
    const auto results = row.results(visit);
    const float amax = needs_of<Output>().any(output_needs::whole_row) ? team.amax(amax_of(results)) : 0;
    with_row_amax(output, amax).store_cell(slots_place<input_pack_size<Input>, Slots>{row.walk()}, results);
  } else {
    row.output_pass(output, visit);
  }
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
