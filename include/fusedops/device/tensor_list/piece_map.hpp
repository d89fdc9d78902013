// Element-wise work on a piece whose tensors have any alignment, each its own.
//
// Packs are aligned to the output's addresses, so that every store is whole. An input that disagrees is shifted in
// registers. The few elements before and after the packs go to a thread each. A thread issues its loads before it uses
// any, which the compiler cannot arrange, because the output may be an input.
#pragma once

#include "list_kernel.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// The registers that a thread fills with loads at a time.
inline constexpr int map_words_in_flight = 32;

/// Where inputs are shifted anyway, a wave's stores start at a multiple of this many bytes.
inline constexpr int shifted_store_boundary = 128;

/// How many packs of each input a thread loads at a time, if one of each takes `words` registers.
constexpr int packs_in_flight(int words, int most) {
  while (most > 1 && most * words > map_words_in_flight) most /= 2;
  return most;
}

/// `size` elements as a head, whole packs, and a tail.
template <int Size>
struct piece_cut {
  int size;
  int head;
  int packs;

  /// The packs start at the first multiple of `Boundary` bytes that leaves `margin` elements at both ends.
  template <int Boundary, class T>
  FUSEDOPS_DEVICE static piece_cut at(const T* data, int size, int margin) {
    const auto gap = static_cast<int>((0 - address_of(data) - margin * sizeof(T)) % Boundary / sizeof(T));
    const int head = smaller(margin + gap, size);
    return {size, head, larger(size - head - margin, 0) / Size};
  }

  /// The thread's element of the head or the tail. It has none if that is not below `size`.
  FUSEDOPS_DEVICE int own_edge() const {
    return device::thread_index() + (device::thread_index() < head ? 0 : packs * Size);
  }
};

template <class T>
struct loaded_element {
  pack<T, 2> stored;

  FUSEDOPS_DEVICE loaded_element(const T* data, int index, int size)
      : stored(pack_from<T, 2>(index < size ? 1 : 0, [&](int /*i*/) { return data[index]; })) {}

  /// Kept, or it is unpacked next to its load, and the loads of the packs wait for that.
  FUSEDOPS_DEVICE float value() const {
    pack<T, 2> late{};
    late.word[0] = kept(stored.word[0]);
    return to_floats(late)[0];
  }
};

/// The packs `first`, `first + list_threads`, ... of those that start at `data`, as far as they are below `end`.
template <class T, int Size, int Count, bool Shifted>
struct piece_packs {
  using pack_type = pack<T, Size>;
  static constexpr int access_words = Shifted ? granule_words<pack_type> : chunk_words<pack_type>;
  static constexpr int window_words = pack_type::word_count + (Shifted ? access_words : 0);
  using window = words<window_words>;

  int shift;
  window windows[Count] = {};

  FUSEDOPS_DEVICE piece_packs(const T* data, int first, int end)
      : shift(Shifted ? bytes_past_boundary<access_words>(data) : 0) {
    constexpr index_t pack_bytes = bytes_of<pack_type>;
    const char* own = kept_global(reinterpret_cast<const char*>(data) + (first * pack_bytes - shift));
    FUSEDOPS_UNROLL
    for (int i = 0; i < Count; ++i) {
      if (first + i * list_threads < end) windows[i] = load_window(own + i * pack_bytes * list_threads);
    }
  }

  FUSEDOPS_DEVICE floats<Size> values(int i) const {
    if constexpr (Shifted) {
      return to_floats(cut_window<pack_type>(windows[i], shift));
    } else {
      return to_floats(bit_cast<pack_type>(windows[i]));
    }
  }

 private:
  FUSEDOPS_DEVICE static window load_window(const char* from) {
    using access = words<access_words>;
    access parts[window_words / access_words];
    FUSEDOPS_UNROLL
    for (access& part : parts) {
      part = load_global<access_words>(from);
      from += sizeof(access);
    }
    return bit_cast<window>(parts);
  }
};

/// Calls `visit(float)` for each of the piece's elements and some zeros. Which thread gets which depends on the
/// address.
template <int PieceSize, class T, class Visit, int Size = pack_size_for<T>()>
FUSEDOPS_DEVICE void read_piece(const T* data, int size, Visit visit) {
  constexpr int count = PieceSize / (Size * list_threads);
  const auto cut = piece_cut<Size>::template at<16>(data, size, 0);
  const loaded_element<T> edge(data, cut.own_edge(), size);
  const piece_packs<T, Size, count, false> loaded(data + cut.head, device::thread_index(), cut.packs);
  FUSEDOPS_UNROLL
  for (int i = 0; i < count; ++i) {
    const floats<Size> values = loaded.values(i);
    FUSEDOPS_UNROLL
    for (int j = 0; j < Size; ++j) visit(values[j]);
  }
  visit(edge.value());
}

template <class Out, class... In>
class piece_map {
  static constexpr int size = pack_size_for<Out, In...>();

  template <bool Shifted>
  static constexpr int words_loaded = (... + piece_packs<In, size, 1, Shifted>::window_words);

  static constexpr int thread_packs = packs_in_flight(words_loaded<false>, list_chunk / (size * list_threads));
  static constexpr int shifted_packs = packs_in_flight(words_loaded<true>, thread_packs);

 public:
  static constexpr int piece_size = thread_packs * size * list_threads;

  /// out[i] = formula(in[i]...), in float, with one call for each of the `count` elements. `out` may be an input.
  template <class Formula>
  FUSEDOPS_DEVICE static void run(int count, Formula formula, Out* out, const In*... in) {
    auto cut = piece_cut<size>::template at<size * bytes_of<Out>>(out, count, 0);
    const bool is_shifted = !(... && is_aligned_for<pack<In, size>>(in + cut.head));
    // A shifted pack is cut from a window that reaches into both of its neighbours.
    if (is_shifted) cut = piece_cut<size>::template at<shifted_store_boundary>(out, count, size);
    run_cut(cut, is_shifted, formula, out, loaded_element<In>(in, cut.own_edge(), count)..., in...);
  }

 private:
  template <class Formula>
  FUSEDOPS_DEVICE static void run_cut(const piece_cut<size>& cut, bool is_shifted, Formula& formula, Out* out,
                                      const loaded_element<In>&... edge, const In*... in) {
    const int own = device::thread_index();
    if (is_shifted) {
      FUSEDOPS_NO_UNROLL
      for (int first = own; first < cut.packs; first += shifted_packs * list_threads) {
        store<shifted_packs>(formula, out + cut.head, first, cut.packs,
                             piece_packs<In, size, shifted_packs, true>(in + cut.head, first, cut.packs)...);
      }
    } else {
      store<thread_packs>(formula, out + cut.head, own, cut.packs,
                          piece_packs<In, size, thread_packs, false>(in + cut.head, own, cut.packs)...);
    }
    if (cut.own_edge() < cut.size) {
      store_elements<0, 1>(out + cut.own_edge(), to_pack<Out>(filled<2>(formula(edge.value()...))), 0, 1);
    }
  }

  template <int Count, class Formula, class... Loaded>
  FUSEDOPS_DEVICE static void store(Formula& formula, Out* out, int first, int end, const Loaded&... loaded) {
    Out* own = kept_global(out + index_t{first} * size);
    FUSEDOPS_UNROLL
    for (int i = 0; i < Count; ++i) {
      if (first + i * list_threads < end) {
        const pack<Out, size> results = to_pack<Out>(apply(formula, loaded.values(i)...));
        store_global(own + index_t{i} * size * list_threads, words_from<pack<Out, size>::word_count>(results, 0));
      }
    }
  }

  template <class Formula, class... Values>
  FUSEDOPS_DEVICE static floats<size> apply(Formula& formula, const Values&... values) {
    floats<size> results;
    FUSEDOPS_UNROLL
    for (int i = 0; i < size; ++i) results[i] = formula(values[i]...);
    return results;
  }
};

// An output list may be exactly an input list, as a matrix may.

template <class T, class Arch>
void declare_map_input(call<Arch>& op, const char* name, const tensor_list<T>& list, const char* model_name,
                       const list_table& model) {
  op.reads(name, as_row(check_list(op, name, list, model_name, model)));
}

template <class T, class Arch>
void declare_map_output(call<Arch>& op, const char* name, const tensor_list<T>& list, const char* model_name,
                        const list_table& model) {
  op.writes(name, as_row(check_list(op, name, list, model_name, model)));
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
