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

/// `Eager` also loads the per-column vectors before the reduction. That costs registers, and saves a small call a
/// sixth of its time.
template <class Input, int Slots, bool Eager>
class held_row {
 public:
  static constexpr int pack_size = input_pack_size<Input>;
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
    const Output own = for_row(output, walk_.row(), 0);
    FUSEDOPS_UNROLL
    for (int slot = 0; slot < Slots; ++slot) {
      if (slot == 0 || walk_.wave_has(slot)) own.store(walk_.at(slot), visit(walk_.at(slot), values_of(slot)));
    }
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

}  // namespace detail
FUSEDOPS_END_NAMESPACE
