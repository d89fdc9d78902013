// Dropout as an argument of another op.
#pragma once

#include "../../device/inputs_outputs.hpp"
#include "detail/mask.hpp"

FUSEDOPS_BEGIN_NAMESPACE
// Not hidden: a public function returns it.
namespace detail {

template <class T>
struct dropped_matrix {
  matrix_view<T> view;
  dropout_mask mask;

  FUSEDOPS_HOST_DEVICE extents shape() const { return shape_of(view); }

  void declare(operands& call, const char* /*name*/) const {
    static_assert(are_floating<std::remove_const_t<T>>, "fusedops: dropped takes a view of float, f16 or bf16");
    call.writes("dropped", view);
    mask.declare(call);
  }

  template <class Site>
  FUSEDOPS_DEVICE void store(const Site& at, const floats<Site::size>& values) const {
    store_pack(view, at, to_pack<T>(mask.apply(at, values)));
  }

  FUSEDOPS_DEVICE dropped_matrix for_row(row_number row) const {
    return {only_row(view, row.index), mask.with_key_read()};
  }
};

}  // namespace detail

/// As an output: gets the dropout of the op's result. As `dy` of a softmax's backward: the gradient of such an output.
template <class T>
FUSEDOPS_HOST_DEVICE detail::dropped_matrix<T> dropped(matrix_view<T> view, const dropout_options& options) {
  return {view, detail::dropout_mask(options)};
}

FUSEDOPS_END_NAMESPACE
