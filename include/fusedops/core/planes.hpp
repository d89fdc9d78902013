// Channels-first tensors: NCL, NCHW and NCDHW.
#pragma once

#include "views.hpp"

FUSEDOPS_BEGIN_NAMESPACE

struct plane_extents {
  index_t batch = 0;
  index_t channels = 0;
  index_t size = 0;  ///< the product of the spatial extents
};

struct plane_strides {
  index_t batch = 0;
  index_t channel = 0;
};

/// For each sample and channel, `shape.size` contiguous elements. The two strides may be in either order.
template <class T>
struct planes_view {
  using value_type = std::remove_const_t<T>;

  T* data = nullptr;
  plane_extents shape;
  plane_strides strides;

  planes_view() = default;
  FUSEDOPS_HOST_DEVICE constexpr planes_view(T* first, const plane_extents& sizes, const plane_strides& steps)
      : data(first), shape(sizes), strides(steps) {}
  template <class U, class = std::enable_if_t<std::is_same_v<const U, T>>>
  FUSEDOPS_HOST_DEVICE constexpr planes_view(const planes_view<U>& other)
      : data(other.data), shape(other.shape), strides(other.strides) {}
};

template <class T>
FUSEDOPS_HOST_DEVICE planes_view<detail::storage_t<T>> planes(T* data, const plane_extents& shape,
                                                              const plane_strides& strides) {
  return {reinterpret_cast<detail::storage_t<T>*>(data), shape, strides};
}

/// Contiguous, in the order [batch, channels, size].
template <class T>
FUSEDOPS_HOST_DEVICE planes_view<detail::storage_t<T>> planes(T* data, const plane_extents& shape) {
  return planes(data, shape, {shape.channels * shape.size, shape.size});
}

namespace FUSEDOPS_DETAIL {

template <class View>
inline constexpr bool is_planes = false;
template <class T>
inline constexpr bool is_planes<planes_view<T>> = true;

constexpr bool is_empty(const plane_extents& shape) {
  return shape.batch == 0 || shape.channels == 0 || shape.size == 0;
}

template <class T>
constexpr planes_view<const T> as_const(const planes_view<T>& view) {
  return view;
}

/// The stride of an axis of one entry means nothing, and frameworks put any number there. It becomes zero.
template <class T>
planes_view<T> as_planes(const planes_view<T>& view) {
  return {view.data,
          view.shape,
          {view.shape.batch > 1 ? view.strides.batch : 0, view.shape.channels > 1 ? view.strides.channel : 0}};
}

/// Channels-last: each row is a sample whose planes have one element.
template <class T>
planes_view<T> as_planes(const matrix_view<T>& view) {
  return as_planes(planes_view<T>{view.data, {view.rows, view.cols, 1}, {view.stride, 1}});
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
