// The checks and launches that the two gradients of index_mul_2d share.
#pragma once

#include "../../support.hpp"
#include "gather.hpp"
#include "product_lookups.hpp"
#include "scatter.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// The element type of a matrix that may be `none`, and void for any other argument.
template <class View>
struct gradient_element {
  using type = std::conditional_t<is_wanted<View>, void, float>;
};
template <class T>
struct gradient_element<matrix_view<T>> {
  using type = T;
};

/// Use it in `if constexpr`, as `require_support`.
template <class Arch, class... Views>
constexpr bool require_gradients() {
  constexpr bool are_matrices = (!std::is_void_v<typename gradient_element<Views>::type> && ...);
  constexpr bool is_any_wanted = (is_wanted<Views> || ...);
  static_assert(are_matrices && is_any_wanted, "fusedops: each gradient is a matrix or none, and not all are none");
  if constexpr (are_matrices && is_any_wanted) {
    return require_support<op::index_mul_2d, Arch, typename gradient_element<Views>::type...>();
  } else {
    return false;
  }
}

template <class T>
void declare_like_x(call_checks& op, const char* name, matrix_view<T> input, extents x) {
  op.same_shape(name, shape_of(input), "x", x);
  op.reads(name, input);
}

template <class Output>
void declare_gradient([[maybe_unused]] call_checks& op, [[maybe_unused]] const char* name,
                      [[maybe_unused]] const Output& output, [[maybe_unused]] extents x) {
  if constexpr (is_wanted<Output>) {
    op.same_shape(name, output.shape(), "x", x);
    output.declare(op, name);
  }
}

/// Only `dtable` needs the sort.
template <class Width, class Arch, class Index, class Lookup, class DTable>
void launch_product_gradients(call<Arch>& op, const Index* indices, const Lookup& lookup,
                              [[maybe_unused]] DTable dtable, [[maybe_unused]] bool accumulate) {
  if constexpr (is_wanted<DTable>) {
    op.same_shape("dtable", shape_of(dtable), "table", shape_of(lookup.table));
    operand_access::scatters(op, "dtable", dtable);
    launch_scatter<Width>(op, "x", lookup.x.rows, indices, lookup, "dtable", dtable, -1, accumulate);
  } else {
    launch_gather<Width>(op, shape_of(lookup.x), indices, lookup);
  }
}

template <class DTable>
std::size_t product_gradients_bytes(stream_t stream, extents x, index_t tokens, int pack_size) {
  return is_wanted<DTable> ? scatter_workspace_bytes(stream, x, tokens, pack_size) : 0;
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
