// Reads and writes a piece of a list as floats, in each form of parameters.hpp.
#pragma once

#include "../../../device/code_access.hpp"
#include "../../../device/tensor_list/list_kernel.hpp"
#include "../parameters.hpp"
#include "roundings.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// What, besides the key and the place in the piece, decides the random bits of a store.
struct store_occasion {
  std::int64_t step;
  int role;  ///< which of the rule's arguments it is
  int tensor;
  index_t first;
};

/// The list that all others of a call must match.
struct model_list {
  const char* name;
  const list_table& table;
};

/// The thread's pack number `index`, in a piece that is aligned. Unless it `exists`, the pack is empty.
template <int Size>
FUSEDOPS_DEVICE pack_site<Size, true> aligned_site(const list_piece& piece, int index, bool exists = true) {
  const int col = (index * piece.threads + device::thread_index()) * Size;
  return {0, col, exists && col < piece.size ? Size : 0, false, false, false};
}

/// A list of const elements is only read, and storing to it does nothing. `store` returns the values as stored.
template <class Storage>
struct list_access;

template <class T>
struct list_access<tensor_list<T>> {
  using element = std::remove_const_t<T>;
  static constexpr bool is_written = !std::is_const_v<T>;
  static constexpr int widest_bytes = bytes_of<T>;
  static constexpr int loaded_bytes = bytes_of<T>;
  template <int Size>
  using loaded = pack<element, Size>;

  matrix_view<T> view;

  template <class Arch>
  static void declare(call<Arch>& op, const char* name, const tensor_list<T>& list, const model_list& model) {
    declare_list<is_written>(op, name, list, model.name, model.table);
  }

  FUSEDOPS_DEVICE list_access(const list_piece& piece, const tensor_list<T>& list) : view(piece.of(list)) {
    view.data = kept_global(view.data);
  }

  template <int Size>
  FUSEDOPS_DEVICE bool is_aligned() const {
    return is_aligned_for<loaded<Size>>(view.data);
  }

  template <int Size, bool Aligned>
  FUSEDOPS_DEVICE loaded<Size> load(const pack_site<Size, Aligned>& at) const {
    return load_pack(view, at);
  }

  template <int Size>
  FUSEDOPS_DEVICE static floats<Size> values(const loaded<Size>& stored) {
    return to_floats(stored);
  }

  template <int Size, bool Aligned>
  FUSEDOPS_DEVICE floats<Size> store(const pack_site<Size, Aligned>& at, const floats<Size>& values,
                                     const store_occasion& /*occasion*/) const {
    if constexpr (!is_written) {
      return values;
    } else if constexpr (is_fp8<T>) {
      const auto codes = to_codes<T>(values);
      store_pack(as_bytes(view), at, codes);
      return from_codes<T, Size>(codes);
    } else {
      const pack<T, Size> rounded = to_pack<T>(values);
      store_pack(view, at, rounded);
      return to_floats(rounded);
    }
  }
};

/// The seed goes into Philox's counter, and its key is zero: each list's round keys would take twenty registers.
template <class T>
struct list_access<stochastic_list<T>> : list_access<tensor_list<T>> {
  using plain = list_access<tensor_list<T>>;

  std::uint64_t stream;

  template <class Arch>
  static void declare(call<Arch>& op, const char* name, const stochastic_list<T>& given, const model_list& model) {
    plain::declare(op, name, given.list, model);
    declare_key(op, given.key);
  }

  FUSEDOPS_DEVICE list_access(const list_piece& piece, const stochastic_list<T>& given)
      : plain(piece, given.list), stream(stream_of(resolved(given.key))) {}

  FUSEDOPS_DEVICE static std::uint64_t stream_of(const random_key& key) {
    return key.seed * 0x9E3779B97F4A7C15U + key.offset;
  }

  template <int Size, bool Aligned>
  FUSEDOPS_DEVICE floats<Size> store(const pack_site<Size, Aligned>& at, floats<Size> values,
                                     const store_occasion& occasion) const {
    // Kept, so that no part of a draw is computed before the loop and held in registers.
    const auto step = static_cast<std::uint64_t>(kept(occasion.step));
    const random_key own{0, stream + step + (std::uint64_t{1} << 56) * occasion.role};
    const words<Size / 2> random = random_halves<Size>(own, kept(occasion.tensor), occasion.first + at.col);
    FUSEDOPS_UNROLL
    for (int i = 0; i < Size; ++i) {
      values[i] = rounded_at_random<T>(values[i], (random.word[i / 2] >> (16 * (i % 2))) & 0xFFFFU);
    }
    return plain::store(at, values, occasion);
  }
};

template <class Upper, class Lower>
struct list_access<split_list<Upper, Lower>> {
  using element = bf16;
  static constexpr bool is_written = !std::is_const_v<Upper>;
  static constexpr int widest_bytes = 2;
  static constexpr int loaded_bytes = 4;
  template <int Size>
  using loaded = split_pack<Size>;

  list_access<tensor_list<Upper>> upper;
  list_access<tensor_list<Lower>> lower;

  template <class Arch>
  static void declare(call<Arch>& op, const char* name, const split_list<Upper, Lower>& given,
                      const model_list& model) {
    declare_list<is_written>(op, name, given.upper, model.name, model.table);
    declare_list<is_written>(op, "remainders", given.lower, model.name, model.table);
  }

  FUSEDOPS_DEVICE list_access(const list_piece& piece, const split_list<Upper, Lower>& given)
      : upper(piece, given.upper), lower(piece, given.lower) {}

  template <int Size>
  FUSEDOPS_DEVICE bool is_aligned() const {
    return upper.template is_aligned<Size>() && lower.template is_aligned<Size>();
  }

  template <int Size, bool Aligned>
  FUSEDOPS_DEVICE loaded<Size> load(const pack_site<Size, Aligned>& at) const {
    return {upper.load(at), lower.load(at)};
  }

  template <int Size>
  FUSEDOPS_DEVICE static floats<Size> values(const loaded<Size>& stored) {
    return stored.joined();
  }

  template <int Size, bool Aligned>
  FUSEDOPS_DEVICE floats<Size> store(const pack_site<Size, Aligned>& at, const floats<Size>& values,
                                     const store_occasion& /*occasion*/) const {
    if constexpr (is_written) {
      const auto halves = split_pack<Size>::of(values);
      store_pack(upper.view, at, halves.upper);
      store_pack(lower.view, at, halves.lower);
    }
    return values;
  }
};

template <class Source, class T>
struct list_access<copied_list<Source, T>> : list_access<Source> {
  using source = list_access<Source>;
  /// The type that the check for support must see.
  using element = std::conditional_t<are_floating<T> || is_fp8<T>, typename source::element, T>;
  static constexpr bool is_written = source::is_written && !std::is_const_v<T>;
  static constexpr int widest_bytes = larger(source::widest_bytes, bytes_of<T>);

  list_access<tensor_list<T>> copy;

  template <class Arch>
  static void declare(call<Arch>& op, const char* name, const copied_list<Source, T>& given, const model_list& model) {
    source::declare(op, given.source_is_master ? "masters" : name, given.source, model);
    declare_list<true>(op, given.source_is_master ? name : "copy", given.copy, model.name, model.table);
  }

  FUSEDOPS_DEVICE list_access(const list_piece& piece, const copied_list<Source, T>& given)
      : source(piece, given.source), copy(piece, given.copy) {}

  template <int Size>
  FUSEDOPS_DEVICE bool is_aligned() const {
    return source::template is_aligned<Size>() && copy.template is_aligned<Size>();
  }

  template <int Size, bool Aligned>
  FUSEDOPS_DEVICE floats<Size> store(const pack_site<Size, Aligned>& at, const floats<Size>& values,
                                     const store_occasion& occasion) const {
    const floats<Size> stored = source::store(at, values, occasion);
    copy.store(at, stored, occasion);
    return stored;
  }
};

// The part of a list that holds its values, to be read only.

template <class T>
tensor_list<const T> for_reading(const tensor_list<T>& list) {
  return list_with<const T>(table_of(list));
}
template <class T>
tensor_list<const T> for_reading(const stochastic_list<T>& given) {
  return for_reading(given.list);
}
template <class Upper, class Lower>
split_list<const Upper, const Lower> for_reading(const split_list<Upper, Lower>& given) {
  return {for_reading(given.upper), for_reading(given.lower)};
}
template <class Source, class T>
auto for_reading(const copied_list<Source, T>& given) {
  return for_reading(given.source);
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
