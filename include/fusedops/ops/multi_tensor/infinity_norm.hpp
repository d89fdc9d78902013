// The infinity norm of a whole list of tensors, and of each one.
#pragma once

#include "../support.hpp"
#include "detail/largest.hpp"
#include "detail/norm_results.hpp"

FUSEDOPS_BEGIN_NAMESPACE

struct infinity_norm_options {
  vector_view<float> per_tensor = {};  ///< [tensors]; gets each one's norm, whatever `accumulate` is
  bool accumulate = false;             ///< only raise `*norm`, which must then not be negative
};

/// *norm = max |x|, in device memory. It is NaN if any element is, and 0 if there is none. With `per_tensor`, `norm`
/// may be null.
///
/// Fails, and writes nothing, on a list that was not built, another length, null or foreign pointers, or overlap.
template <class Arch, class T>
FUSEDOPS_HIDDEN status infinity_norm(const basic_context<Arch>& ctx, const tensor_list<T>& tensors, float* norm,
                                     const infinity_norm_options& options = {}) {
  if constexpr (detail::require_support<op::multi_tensor, Arch, T>()) {
    detail::call op(ctx, "infinity_norm", 1);
    detail::declare_norms(op, tensors, norm, options.per_tensor);
    if (norm != nullptr && !options.accumulate) detail::launch_clear(op, vector(norm, 1));
    detail::launch_clear(op, options.per_tensor);
    detail::launch_list(op, detail::table_of(tensors), detail::chunk_amax<T>{tensors, norm, options.per_tensor.data},
                        detail::bytes_of<device::team_scratch>);
    return op.result();
  } else {
    return {};
  }
}

FUSEDOPS_END_NAMESPACE
