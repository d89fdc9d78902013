// The four-axis tensors of attention and RoPE.
#pragma once

#include "views.hpp"

FUSEDOPS_BEGIN_NAMESPACE

struct head_extents {
  index_t batch = 0;
  index_t tokens = 0;
  index_t heads = 0;
  index_t size = 0;
};

struct head_strides {
  index_t batch = 0;
  index_t token = 0;
  index_t head = 0;
};

/// For each sample, token and head, `shape.size` contiguous elements. The three strides may be in any order.
template <class T>
struct heads_view {
  using value_type = std::remove_const_t<T>;

  T* data = nullptr;
  head_extents shape;
  head_strides strides;

  heads_view() = default;
  FUSEDOPS_HOST_DEVICE constexpr heads_view(T* first, const head_extents& sizes, const head_strides& steps)
      : data(first), shape(sizes), strides(steps) {}
  template <class U, class = std::enable_if_t<std::is_same_v<const U, T>>>
  FUSEDOPS_HOST_DEVICE constexpr heads_view(const heads_view<U>& other)
      : data(other.data), shape(other.shape), strides(other.strides) {}

  FUSEDOPS_HOST_DEVICE T* at(index_t sample, index_t token, index_t head) const {
    return data + sample * strides.batch + token * strides.token + head * strides.head;
  }
};

template <class T>
FUSEDOPS_HOST_DEVICE heads_view<detail::storage_t<T>> heads(T* data, const head_extents& shape,
                                                            const head_strides& strides) {
  return {reinterpret_cast<detail::storage_t<T>*>(data), shape, strides};
}

/// Contiguous, in the order [batch, tokens, heads, size].
template <class T>
FUSEDOPS_HOST_DEVICE heads_view<detail::storage_t<T>> heads(T* data, const head_extents& shape) {
  const index_t token = shape.heads * shape.size;
  return heads(data, shape, {shape.tokens * token, token, shape.size});
}

namespace FUSEDOPS_DETAIL {

template <class T>
FUSEDOPS_HOST_DEVICE constexpr heads_view<const T> as_const(const heads_view<T>& view) {
  return view;
}

constexpr bool is_empty(const head_extents& shape) {
  return shape.batch == 0 || shape.tokens == 0 || shape.heads == 0 || shape.size == 0;
}

/// The stride of an axis of one entry means nothing, and frameworks put any number there.
constexpr head_strides used_strides(const head_extents& shape, const head_strides& strides) {
  return {shape.batch > 1 ? strides.batch : 0, shape.tokens > 1 ? strides.token : 0,
          shape.heads > 1 ? strides.head : 0};
}

template <class T>
heads_view<T> with_used_strides(const heads_view<T>& view) {
  return {view.data, view.shape, used_strides(view.shape, view.strides)};
}

/// Whether every head starts at a multiple of 16 bytes.
template <class T>
bool is_aligned(const heads_view<T>& view) {
  const head_strides used = used_strides(view.shape, view.strides);
  return address_of(view.data) % 16 == 0 && (used.batch | used.token | used.head) * bytes_of<T> % 16 == 0;
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
