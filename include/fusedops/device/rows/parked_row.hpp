// A row of any width. Its first slots wait in shared memory, and the rest is read again. row_storage.hpp describes the
// calls.
#pragma once

#include "row_storage.hpp"
#include "run_buffer.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// How many packs are loaded at once. An input whose `load` takes many registers names a smaller `load_batch`.
template <class Input, class = void>
inline constexpr int load_batch_of = 4;
template <class Input>
inline constexpr int load_batch_of<Input, std::void_t<decltype(Input::load_batch)>> = Input::load_batch;

/// `Parks` is false for a formula that makes a single pass.
template <class Input, bool Aligned, bool Parks>
class parked_row {
 public:
  using value_type = typename Input::value_type;
  static constexpr int pack_size = input_pack_size<Input>;
  static constexpr int held_slots = 0;
  using walk_type = row_walk<pack_size, Aligned>;
  using pack_type = pack<value_type, pack_size>;

  /// Where it can, this starts more of the row on its way than registers could hold. A row `beside` it has its buffer
  /// at `second_offset`.
  FUSEDOPS_DEVICE parked_row(const Input& input, const walk_type& walk, bool all_rows_exist, int buffer_offset,
                             int parked_slots, int second_offset = 0)
      : input_(for_row(input, walk.row(), 0)),
        walk_(walk),
        buffer_(walk, buffer_offset, parked_slots),
        parked_slots_(Parks ? kept(smaller(parked_slots, walk.wave_slots())) : 0),
        plain_slots_(all_rows_exist ? kept(smaller(parked_slots_, walk.whole_slots())) : 0),
        all_rows_exist_(all_rows_exist),
        buffer_slots_(parked_slots),
        second_offset_(second_offset) {
    if constexpr (may_copy) {
      if (has_async_copy()) {
        if constexpr (Aligned) {
          FUSEDOPS_NO_UNROLL
          for (int slot = 0; slot < slots_in_flight; ++slot) request(slot);
        } else if constexpr (is_clipped_input<Input>) {
          shift_ = buffer_.request_slice(walk_, parked_slots_, input.view, input.wanted);
          async_commit();
        } else {
          shift_ = buffer_.request_slice(walk_, parked_slots_, input.view);
          async_commit();
        }
        if (walk.wave_has(parked_slots_)) prefetch_input(input_, walk.slice(prefetched_slots), 0);
        return;
      }
    }
    prefetch_input(input_, walk.slice(prefetched_slots), 0);
  }

  FUSEDOPS_DEVICE const walk_type& walk() const { return walk_; }

  template <class T>
  FUSEDOPS_DEVICE loaded_columns<T> columns(vector_view<const T> view) const {
    return {view};
  }

  template <bool ParksOther, class Other>
  FUSEDOPS_DEVICE auto beside(const Other& other) const {
    if constexpr (ParksOther) {
      parked_row<Other, Aligned, true> second(other, walk_, all_rows_exist_, second_offset_, buffer_slots_);
      second.first_pass([](const auto& /*at*/, const auto& /*values*/) {});
      return second;
    } else {
      return loaded_packs<Other>{for_row(other, walk_.row(), 0)};
    }
  }

  /// A pack of the row, after its first pass.
  FUSEDOPS_DEVICE pack_type operator()(const typename walk_type::site& at) const {
    return at.is_surely_parked || at.slot < parked_slots_ ? buffer_.read(walk_, at.slot) : reload(input_, at, 0);
  }

  template <class Visit>
  FUSEDOPS_DEVICE void first_pass(Visit visit) {
    if (!(may_copy && has_async_copy())) return load_all(visit);
    // At most one parked slot is not plain, unless the block's last rows are missing.
    if constexpr (Aligned) {
      each_plain_slot([&](int slot) {
        request(slot + slots_in_flight);
        async_wait<slots_in_flight>();
        visit(plain_at(slot), to_floats(buffer_.read(walk_, slot)));
      });
      FUSEDOPS_NO_UNROLL
      for (int slot = plain_slots_ + slots_in_flight; slot < parked_slots_; ++slot) request(slot);
      async_wait<0>();
    } else {
      async_wait<0>();
      device::sync_wave();
      each_plain_slot([&](int slot) { visit(plain_at(slot), to_floats(straighten(slot, pack_size))); });
      FUSEDOPS_NO_UNROLL
      for (int slot = plain_slots_; slot < parked_slots_; ++slot) straighten(slot, walk_.at(slot).count);
    }
    each_other_slot(existing_only(visit));
  }

  template <class Visit>
  FUSEDOPS_DEVICE void next_pass(Visit visit) const {
    each_plain_slot([&](int slot) { visit(plain_at(slot), to_floats(buffer_.read(walk_, slot))); });
    each_other_slot(existing_only(visit));
  }

  template <class Output, class Visit>
  FUSEDOPS_DEVICE void output_pass(const Output& output, Visit visit) const {
    constexpr bool leaves_buffered = !Aligned && leaves_through<Output, value_type>;
    const Output own = for_row(output, walk_.row(), 0);
    const auto store = [&](const site& at, const floats<pack_size>& values, [[maybe_unused]] bool is_parked) {
      const floats<pack_size> result = visit(at, values);
      if constexpr (leaves_buffered) {
        if (is_parked) return buffer_.write(walk_, at.slot, to_pack<typename Output::value_type>(result));
      }
      own.store(at, result);
    };
    // The end of the row first: it was read last, and so is the likeliest to be still in the cache.
    each_other_slot(
        [&](const site& at, const floats<pack_size>& values) { store(at, values, at.slot < parked_slots_); });
    each_plain_slot([&](int slot) { store(plain_at(slot), to_floats(buffer_.read(walk_, slot)), true); });
    if constexpr (leaves_buffered) buffer_.flush(walk_, parked_slots_, own.view);
  }

 private:
  // All of a row of any likely width, and not so much of a longer one that it would evict itself.
  static constexpr int prefetched_slots = 64;
  // The first pass starts on a slot as it lands. Waiting for the whole row costs cross entropy 7%, and 4 slots 2%.
  static constexpr int slots_in_flight = 8;
  using site = typename walk_type::site;
  static constexpr bool may_copy = Parks && (is_plain_input<Input> || is_clipped_input<Input>);

  template <class Visit>
  FUSEDOPS_DEVICE static auto existing_only(Visit& visit) {
    return [&](const site& at, const floats<pack_size>& values) {
      if (at.count > 0) visit(at, values);
    };
  }

  FUSEDOPS_DEVICE site plain_at(int slot) const {
    site at = walk_.whole_at(slot);
    at.is_surely_parked = true;
    return at;
  }

  /// One group of copies for each slot, even an empty one, so that a wait can count them.
  FUSEDOPS_DEVICE void request(int slot) const {
    if constexpr (may_copy) {
      bool is_wanted = slot < parked_slots_;
      if constexpr (is_clipped_input<Input>) is_wanted = is_wanted && input_.wanted.touches(walk_.whole_at(slot));
      if (is_wanted) buffer_.request_pack(walk_, slot, input_.view.data);
      async_commit();
    }
  }

  /// Shifts a copied pack into its place. The whole wave must call it.
  FUSEDOPS_DEVICE pack_type straighten(int slot, int count) const {
    pack_type shifted = buffer_.read_shifted(walk_, slot, shift_);
    if (count < pack_size) clear_from(shifted, count);
    device::sync_wave();
    buffer_.write(walk_, slot, shifted);
    return shifted;
  }

  /// The first pass through registers, with several loads in flight where they do not branch.
  template <class Visit>
  FUSEDOPS_DEVICE void load_all(Visit visit) const {
    constexpr int batch = Aligned ? load_batch_of<Input> : 1;
    FUSEDOPS_NO_UNROLL
    for (int first = 0; walk_.wave_has(first); first += batch) {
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
  FUSEDOPS_DEVICE void each_plain_slot(Visit visit) const {
    FUSEDOPS_NO_UNROLL
    for (int slot = 0; slot < plain_slots_; ++slot) visit(slot);
  }

  template <class Visit>
  FUSEDOPS_DEVICE void each_other_slot(Visit visit) const {
    FUSEDOPS_NO_UNROLL
    for (int slot = plain_slots_; walk_.wave_has(slot); ++slot) {
      const site at = walk_.at(slot);
      visit(at, to_floats(slot < parked_slots_ ? buffer_.read(walk_, slot) : reload(input_, at, 0)));
    }
  }

  Input input_;
  walk_type walk_;
  run_buffer<value_type, pack_size, Aligned> buffer_;
  int parked_slots_;
  int plain_slots_;  ///< the first ones, which are parked and whole in every lane, and so need no test
  bool all_rows_exist_;
  int buffer_slots_;
  int second_offset_;
  int shift_ = 0;
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
