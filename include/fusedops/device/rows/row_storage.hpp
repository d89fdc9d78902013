// Where a row stays between a formula's passes over it. Both kinds offer the same four calls:
//
//   first_pass(f)     loads the row; f(site, floats) for each of the thread's packs that exists
//   next_pass(f)      the same again, from wherever the row was kept
//   output_pass(f)    like next_pass, but lanes without a pack call f too, so that f may store
//   columns(vector)   a function from site to floats, for a per-column vector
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

template <class T, int Size, int Slots>
struct held_columns {
  pack<T, Size> packs[Slots];

  template <class Site>
  FUSEDOPS_DEVICE floats<Size> operator()(const Site& at) const {
    return to_floats(packs[at.slot]);
  }
};

/// An aligned row in registers.
template <class Input, int Slots>
class held_row {
 public:
  static constexpr int pack_size = input_pack_size<Input>;
  using walk_type = row_walk<pack_size, true>;

  /// All loads are issued here, before anything waits for the first.
  FUSEDOPS_DEVICE held_row(const Input& input, const walk_type& walk) : input_(input), walk_(walk) {
    FUSEDOPS_UNROLL
    for (int slot = 0; slot < Slots; ++slot) packs_[slot] = input.load(walk.at(slot));
  }

  FUSEDOPS_DEVICE const walk_type& walk() const { return walk_; }

  /// Loaded early where registers allow: behind the reduction, its latency would be a large part of a small call.
  template <class T>
  FUSEDOPS_DEVICE auto columns(vector_view<const T> view) const {
    if constexpr (Slots * sizeof(pack<T, pack_size>) <= XP_HOLD) {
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
    output_pass([&](const auto& at, const floats<pack_size>& values) {
      if (at.count > 0) visit(at, values);
    });
  }

  template <class Visit>
  FUSEDOPS_DEVICE void output_pass(Visit visit) {
    FUSEDOPS_UNROLL
    for (int slot = 0; slot < Slots; ++slot) {
      FUSEDOPS_UNROLL
      for (auto& word : packs_[slot].word) word = kept(word);
      visit(walk_.at(slot), to_floats(packs_[slot]));
    }
  }

 private:
  const Input& input_;
  walk_type walk_;
  pack<typename Input::value_type, pack_size> packs_[Slots];
};

/// A row of any width. Its first `parked_slots` wait in shared memory, where each thread has places of its own and so
/// needs no barrier. The rest is read again.
template <class Input, bool Aligned>
class parked_row {
 public:
  static constexpr int pack_size = input_pack_size<Input>;
  using walk_type = row_walk<pack_size, Aligned>;
  using pack_type = pack<typename Input::value_type, pack_size>;

  FUSEDOPS_DEVICE parked_row(const Input& input, const walk_type& walk, int parked_slots)
      : input_(input), walk_(walk), parked_slots_(parked_slots) {
    const int lane = device::thread_index() & (device::wave_size() - 1);
    first_place_ =
        kept(team_scratch_bytes + ((device::thread_index() - lane) * parked_slots + lane) * bytes_of<pack_type>);
    walk_.keep_in_registers();
    prefetch_input(input, walk.slice(parked_slots), 0);
  }

  FUSEDOPS_DEVICE const walk_type& walk() const { return walk_; }

  template <class T>
  FUSEDOPS_DEVICE loaded_columns<T> columns(vector_view<const T> view) const {
    return {view};
  }

  template <class Visit>
  FUSEDOPS_DEVICE void first_pass(Visit visit) {
    // Misaligned loads branch, so the compiler cannot overlap them: the prefetch does that instead.
    constexpr int batch = Aligned ? XP_BATCH : 1;
    FUSEDOPS_NO_UNROLL
    for (int first = 0; walk_.wave_has(first); first += batch) {
      pack_type packs[batch];
      FUSEDOPS_UNROLL
      for (int i = 0; i < batch; ++i) packs[i] = input_.load(walk_.at(first + i));
      FUSEDOPS_UNROLL
      for (int i = 0; i < batch; ++i) {
        const auto at = walk_.at(first + i);
        after_load(input_, at, packs[i], 0);
        if (at.slot < parked_slots_) store_aligned(place_of(at.slot), packs[i]);
        if (at.count > 0) visit(at, to_floats(packs[i]));
      }
    }
    // A misaligned `after_load` has lanes store for their neighbours, who may read it back.
    if constexpr (!Aligned) device::sync_wave();
  }

  template <class Visit>
  FUSEDOPS_DEVICE void next_pass(Visit visit) const {
    output_pass([&](const auto& at, const floats<pack_size>& values) {
      if (at.count > 0) visit(at, values);
    });
  }

  template <class Visit>
  FUSEDOPS_DEVICE void output_pass(Visit visit) const {
    FUSEDOPS_NO_UNROLL
    for (int slot = 0; walk_.wave_has(slot); ++slot) {
      const auto at = walk_.at(slot);
      visit(at, to_floats(slot < parked_slots_ ? load_aligned<pack_type>(place_of(slot)) : reload(input_, at, 0)));
    }
  }

 private:
  FUSEDOPS_DEVICE pack_type* place_of(int slot) const {
    return device::shared<pack_type>(first_place_ + slot * device::wave_size() * bytes_of<pack_type>);
  }

  const Input& input_;
  walk_type walk_;
  int parked_slots_;
  int first_place_;
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
