// What the element-wise ops on heads share: packs that may be a single element, and the rule for running in place.
#pragma once

#include "../arch/call.hpp"
#include "pack_access.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// An aligned pack as it lies in memory or, with a `Size` of 1, an element at any address.
template <class T, int Size>
class head_pack {
 public:
  FUSEDOPS_DEVICE static head_pack load(const T* from) {
    head_pack loaded;
    if constexpr (Size == 1) {
      loaded.stored_.word[0] = bit_cast<bits_of<T>>(*from);
    } else {
      loaded.stored_ = load_aligned<stored_type>(from);
    }
    return loaded;
  }

  FUSEDOPS_DEVICE static head_pack rounded(const floats<Size>& values) {
    floats<stored_size> padded{};
    FUSEDOPS_UNROLL
    for (int i = 0; i < Size; ++i) padded[i] = values[i];
    head_pack result;
    result.stored_ = to_pack<T>(padded);
    return result;
  }

  FUSEDOPS_DEVICE floats<Size> values() const {
    const floats<stored_size> padded = to_floats(stored_);
    floats<Size> result;
    FUSEDOPS_UNROLL
    for (int i = 0; i < Size; ++i) result[i] = padded[i];
    return result;
  }

  /// A plain store costs up to 40% where an instruction writes half cache lines, as it does in small heads.
  FUSEDOPS_DEVICE void store(T* to) const {
    if constexpr (Size == 1) {
      *to = bit_cast<T>(static_cast<bits_of<T>>(stored_.word[0]));
    } else {
      store_streaming(to, words_from<stored_type::word_count>(stored_, 0));
    }
  }

 private:
  static constexpr int stored_size = larger(Size, elements_per_word<T>);
  using stored_type = pack<T, stored_size>;

  stored_type stored_{};
};

template <class... T>
constexpr bool require_writable() {
  constexpr bool writable = !(std::is_const_v<T> || ...);
  static_assert(writable, "fusedops: an output must be a view of non-const elements");
  return writable;
}

/// Whether `output` is written over `input`, which has its shape. Equal footprints are not enough for that, because
/// the axes may be in another order.
template <class Out, class In>
bool is_in_place(call_checks& op, const char* name, const heads_view<Out>& output, const char* input_name,
                 const heads_view<In>& input) {
  if (is_empty(output.shape) || output.data == nullptr || address_of(output.data) != address_of(input.data))
    return false;
  const head_strides to = used_strides(output.shape, output.strides);
  const head_strides from = used_strides(input.shape, input.strides);
  op.require(to.batch == from.batch && to.token == from.token && to.head == from.head && sizeof(Out) == sizeof(In),
             "%s overlaps %s (at %p); in place, both must have the same strides and element size", name, input_name,
             static_cast<const void*>(input.data));
  return true;
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
