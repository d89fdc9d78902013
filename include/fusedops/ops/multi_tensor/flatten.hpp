// Copies between a list of tensors and one vector that holds them end to end, such as a bucket for a collective.
#pragma once

#include "../support.hpp"
#include "detail/flat_copy.hpp"

FUSEDOPS_BEGIN_NAMESPACE

struct flatten_options {
  scalar factor = 1;  ///< multiplies each element before it is rounded
};

/// Writes the tensors to `flat`, in order and without gaps. `flat` has `tensors.elements()` elements, of any dtype.
///
/// Fails, and writes nothing, on a list that was not built, another length, or null or foreign pointers. No tensor may
/// overlap `flat`, but the call sees only the first.
template <class Arch, class T, class Flat>
FUSEDOPS_HIDDEN status flatten(const basic_context<Arch>& ctx, const tensor_list<T>& tensors, vector_view<Flat> flat,
                               const flatten_options& options = {}) {
  if constexpr (detail::require_support<op::multi_tensor, Arch, T, Flat>()) {
    return detail::run_flat_copy</*ToFlat=*/true>(ctx, tensors, flat, options.factor);
  } else {
    return {};
  }
}

/// The reverse of `flatten`, with the same rules. It copies: the tensors do not become views of `flat`.
template <class Arch, class Flat, class T>
FUSEDOPS_HIDDEN status unflatten(const basic_context<Arch>& ctx, vector_view<Flat> flat, const tensor_list<T>& tensors,
                                 const flatten_options& options = {}) {
  if constexpr (detail::require_support<op::multi_tensor, Arch, Flat, T>()) {
    return detail::run_flat_copy</*ToFlat=*/false>(ctx, tensors, detail::as_const(flat), options.factor);
  } else {
    return {};
  }
}

FUSEDOPS_END_NAMESPACE
