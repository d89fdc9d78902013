// Whether a list of tensors holds an infinity or a NaN.
#pragma once

#include "../support.hpp"
#include "detail/largest.hpp"

FUSEDOPS_BEGIN_NAMESPACE

struct check_finite_options {
  bool accumulate = false;  ///< only raise the flag, so that several lists can share it
};

/// *nonfinite = 1 if any element is infinite or NaN, and else 0, in device memory.
///
/// Fails, and writes nothing, on a list that was not built, or a null or foreign flag.
template <class Arch, class T>
FUSEDOPS_HIDDEN status check_finite(const basic_context<Arch>& ctx, const tensor_list<T>& tensors,
                                    std::int32_t* nonfinite, const check_finite_options& options = {}) {
  if constexpr (detail::require_support<op::multi_tensor, Arch, T>()) {
    const detail::nonfinite_flag flag{nonfinite};
    detail::call op(ctx, "check_finite", 1);
    detail::declare_list<false>(op, "tensors", tensors, "tensors", detail::table_of(tensors));
    op.require(nonfinite != nullptr, "nonfinite is null");
    flag.declare(op);
    flag.start(op, options.accumulate);
    detail::launch_list(op, detail::table_of(tensors), detail::finite_check<T>{tensors, flag});
    return op.result();
  } else {
    return {};
  }
}

FUSEDOPS_END_NAMESPACE
