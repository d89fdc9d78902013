// A row of any width. Its first slots wait in shared memory, and the rest is read again. row_storage.hpp describes the
// calls.
#pragma once

#include "row_storage.hpp"
#include "run_buffer.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// `Parks` is false for a formula that makes a single pass.
template <class Input, bool Aligned, bool Parks>
class parked_row {
 public:
  using value_type = typename Input::value_type;
  static constexpr int pack_size = input_pack_size<Input>;
  using walk_type = row_walk<pack_size, Aligned>;
  using pack_type = pack<value_type, pack_size>;

  /// Where it can, this starts the whole row on its way, which no number of registers could hold.
  FUSEDOPS_DEVICE parked_row(const Input& input, const walk_type& walk, int buffer_offset, int parked_slots)
      : input_(for_row(input, walk.row(), 0)),
        walk_(walk),
        buffer_(walk, buffer_offset, parked_slots),
        parked_slots_(Parks ? kept(smaller(parked_slots, walk.wave_slots())) : 0) {
    buffer_.keep_in_register();
    if constexpr (may_copy) {
      if (has_async_copy()) {
        if constexpr (Aligned) {
          FUSEDOPS_NO_UNROLL
          for (int slot = 0; slot < parked_slots_; ++slot) buffer_.request_pack(walk_, slot, input_.view.data);
        } else {
          shift_ = buffer_.request_slice(walk_, parked_slots_, input.view);
        }
        async_commit();
        return;
      }
    }
    prefetch_input(input_, walk.slice(Parks ? parked_slots_ : walk.wave_slots()), 0);
  }

  FUSEDOPS_DEVICE const walk_type& walk() const { return walk_; }

  template <class T>
  FUSEDOPS_DEVICE loaded_columns<T> columns(vector_view<const T> view) const {
    return {view};
  }

  template <class Visit>
  FUSEDOPS_DEVICE void first_pass(Visit visit) {
    int slot = 0;
    if (may_copy && has_async_copy()) {
      async_wait<0>();
      if constexpr (!Aligned) device::sync_wave();
      FUSEDOPS_NO_UNROLL
      for (; slot < parked_slots_; ++slot) {
        const auto at = walk_.at(slot);
        const pack_type landed = Aligned ? buffer_.read(walk_, slot) : straighten(at);
        if (at.count > 0) visit(at, to_floats(landed));
      }
    }
    load_from(slot, visit);
  }

  template <class Visit>
  FUSEDOPS_DEVICE void next_pass(Visit visit) const {
    const auto visit_existing = [&](const auto& at, const floats<pack_size>& values) {
      if (at.count > 0) visit(at, values);
    };
    each_parked(visit_existing);
    each_unparked(visit_existing);
  }

  template <class Output, class Visit>
  FUSEDOPS_DEVICE void output_pass(const Output& output, Visit visit) const {
    const Output own = for_row(output, walk_.row(), 0);
    const auto store = [&](const auto& at, const floats<pack_size>& values) { own.store(at, visit(at, values)); };
    // The end of the row first: it was read last, and so is the likeliest to be still in the cache.
    each_unparked(store);
    if constexpr (!Aligned && leaves_through<Output, value_type>) {
      each_parked([&](const auto& at, const floats<pack_size>& values) {
        buffer_.write(walk_, at.slot, to_pack<typename Output::value_type>(visit(at, values)));
      });
      buffer_.flush(walk_, parked_slots_, own.view);
    } else {
      each_parked(store);
    }
  }

 private:
  static constexpr bool may_copy = Parks && is_plain_input<Input>;

  /// Shifts a copied pack into its place. The whole wave must call it.
  FUSEDOPS_DEVICE pack_type straighten(const typename walk_type::site& at) const {
    pack_type shifted = buffer_.read_shifted(walk_, at.slot, shift_);
    if (at.count < pack_size) clear_from(shifted, at.count);
    device::sync_wave();
    buffer_.write(walk_, at.slot, shifted);
    return shifted;
  }

  /// The first pass through registers, with several loads in flight where they do not branch.
  template <class Visit>
  FUSEDOPS_DEVICE void load_from(int first, Visit visit) const {
    constexpr int batch = Aligned ? 4 : 1;
    FUSEDOPS_NO_UNROLL
    for (; walk_.wave_has(first); first += batch) {
      pack_type packs[batch];
      FUSEDOPS_UNROLL
      for (int i = 0; i < batch; ++i) packs[i] = input_.load(walk_.at(first + i));
      // Takes the first pack and moves the rest up, so that the formula's code exists once.
      FUSEDOPS_NO_UNROLL
      for (int slot = first; slot < first + batch; ++slot) {
        const auto at = walk_.at(slot);
        if (slot < parked_slots_) buffer_.write(walk_, slot, packs[0]);
        const floats<pack_size> values = finish_load(input_, at, packs[0]);
        FUSEDOPS_UNROLL
        for (int i = 1; i < batch; ++i) packs[i - 1] = packs[i];
        if (at.count > 0) visit(at, values);
      }
    }
    // A misaligned `after_load` has lanes store for their neighbours, who may read it back.
    if constexpr (!Aligned) device::sync_wave();
  }

  template <class Visit>
  FUSEDOPS_DEVICE void each_parked(Visit visit) const {
    FUSEDOPS_NO_UNROLL
    for (int slot = 0; slot < parked_slots_; ++slot) visit(walk_.at(slot), to_floats(buffer_.read(walk_, slot)));
  }

  template <class Visit>
  FUSEDOPS_DEVICE void each_unparked(Visit visit) const {
    FUSEDOPS_NO_UNROLL
    for (int slot = parked_slots_; walk_.wave_has(slot); ++slot) {
      visit(walk_.at(slot), to_floats(reload(input_, walk_.at(slot), 0)));
    }
  }

  Input input_;
  walk_type walk_;
  run_buffer<value_type, pack_size, Aligned> buffer_;
  int parked_slots_;
  int shift_ = 0;
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
