// A row in registers. row_storage.hpp describes the calls.
#pragma once

#include "row_storage.hpp"
#include "run_buffer.hpp"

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

/// `Eager` also loads the per-column vectors before the reduction. That takes too many registers for a large call,
/// and saves a small one a sixth of its time. The buffer is only the way in and out of a misaligned row.
template <class Input, bool Aligned, int Slots, bool Eager>
class held_row {
 public:
  using value_type = typename Input::value_type;
  static constexpr int pack_size = input_pack_size<Input>;
  using walk_type = row_walk<pack_size, Aligned>;

  /// All loads are issued here, before anything waits for the first.
  FUSEDOPS_DEVICE held_row(const Input& input, const walk_type& walk, int buffer_offset)
      : input_(for_row(input, walk.row(), 0)), walk_(walk), buffer_(walk, buffer_offset, Slots) {
    if constexpr (!Aligned) buffer_.keep_in_register();
    if constexpr (!Aligned && is_plain_input<Input>) {
      if (has_async_copy()) {
        load_through_buffer(input.view);
        return;
      }
    }
    // Misaligned loads branch, so the compiler cannot overlap them: a prefetch does that instead.
    if constexpr (!Aligned) prefetch_input(input_, walk.slice(Slots), 0);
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
    each_slot([&](const auto& at, const floats<pack_size>& values) {
      if (at.count > 0) visit(at, values);
    });
  }

  template <class Output, class Visit>
  FUSEDOPS_DEVICE void output_pass(const Output& output, Visit visit) {
    if constexpr (!Aligned && leaves_through<Output, value_type>) {
      device::sync_wave();
      each_slot([&](const auto& at, const floats<pack_size>& values) {
        buffer_.write(walk_, at.slot, to_pack<typename Output::value_type>(visit(at, values)));
      });
      buffer_.flush(walk_, Slots, output.view);
    } else {
      const Output own = for_row(output, walk_.row(), 0);
      each_slot([&](const auto& at, const floats<pack_size>& values) { own.store(at, visit(at, values)); });
    }
  }

 private:
  FUSEDOPS_DEVICE void load_through_buffer(const matrix_view<const value_type>& view) {
    const int shift = buffer_.request_slice(walk_, Slots, view);
    async_commit();
    async_wait<0>();
    device::sync_wave();
    FUSEDOPS_UNROLL
    for (int slot = 0; slot < Slots; ++slot) {
      if (!walk_.wave_has(slot)) break;
      packs_[slot] = buffer_.read_shifted(walk_, slot, shift);
      if (walk_.at(slot).count < pack_size) clear_from(packs_[slot], walk_.at(slot).count);
    }
  }

  template <class Visit>
  FUSEDOPS_DEVICE void each_slot(Visit visit) {
    FUSEDOPS_UNROLL
    for (int slot = 0; slot < Slots; ++slot) {
      if (!Aligned && !walk_.wave_has(slot)) break;
      FUSEDOPS_UNROLL
      for (auto& word : packs_[slot].word) word = kept(word);
      visit(walk_.at(slot), to_floats(packs_[slot]));
    }
  }

  Input input_;
  walk_type walk_;
  run_buffer<value_type, pack_size, Aligned> buffer_;
  pack<value_type, pack_size> packs_[Slots] = {};
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
