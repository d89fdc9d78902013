// A transfer is one run of bytes. So a matrix with gaps between its rows passes through a dense copy in the workspace.
#pragma once

#include "../../../device/elementwise.hpp"
#include "../../../scaling/layouts.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// It takes any shape, so that a size query need not check it.
template <class T>
matrix_view<T> claim_dense_rows(workspace_claims& claims, extents shape) {
  const extents own = is_possible(shape) ? shape : extents{};
  return {claims.take<T>(own.rows * own.cols), own.rows, own.cols, own.cols};
}

struct copy_row_bytes {
  static constexpr int pack_size = 16;
  static constexpr int lines = 1;

  matrix_view<const std::uint8_t> from;
  matrix_view<std::uint8_t> to;

  template <class Place>
  FUSEDOPS_DEVICE void operator()(const Place& place) const {
    store_pack(to, place.at(0), load_pack(from, place.at(0)));
  }
};

template <class T>
auto bytes_of_rows(matrix_view<T> view) {
  using byte = std::conditional_t<std::is_const_v<T>, const std::uint8_t, std::uint8_t>;
  return matrix(reinterpret_cast<byte*>(view.data), view.rows, view.cols * bytes_of<T>, view.stride * bytes_of<T>);
}

template <class Arch>
void launch_row_copy(call<Arch>& op, matrix_view<const std::uint8_t> from, matrix_view<std::uint8_t> to) {
  const auto address_bits = static_cast<index_t>(address_of(from.data) | address_of(to.data));
  const bool aligned = ((address_bits | from.cols | from.stride | to.stride) & (copy_row_bytes::pack_size - 1)) == 0;
  launch_elementwise<any_width>(op, shape_of(from), aligned, copy_row_bytes{from, to});
}

/// A matrix that is sent, if `T` is const, or else received.
template <class T>
class dense_rows {
 public:
  dense_rows(workspace_claims& claims, matrix_view<T> given)
      : given_(given),
        has_gaps_(given.rows > 1 && given.cols > 0 && given.stride != given.cols),
        copy_(claim_dense_rows<std::remove_const_t<T>>(claims, has_gaps_ ? shape_of(given) : extents{})) {}

  [[nodiscard]] T* data() const { return has_gaps_ ? copy_.data : given_.data; }
  [[nodiscard]] index_t row_bytes() const { return given_.cols * bytes_of<T>; }

  template <class Arch>
  void before_sending(call<Arch>& op) const {
    if (has_gaps_) launch_row_copy(op, bytes_of_rows(given_), bytes_of_rows(copy_));
  }

  template <class Arch>
  void after_receiving(call<Arch>& op) const {
    if (has_gaps_) launch_row_copy(op, bytes_of_rows(copy_), bytes_of_rows(given_));
  }

 private:
  matrix_view<T> given_;
  bool has_gaps_;
  matrix_view<std::remove_const_t<T>> copy_;
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
