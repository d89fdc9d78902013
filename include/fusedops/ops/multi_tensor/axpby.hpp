// A weighted sum of two lists of tensors.
#pragma once

#include "../support.hpp"
#include "detail/maps.hpp"

FUSEDOPS_BEGIN_NAMESPACE

struct axpby_options {
  std::int32_t* nonfinite = nullptr;  ///< on the device; gets what `check_finite` would say of the checked inputs
  bool accumulate = false;            ///< only raise the flag
  bool check_x = true;
  bool check_y = true;
};

/// out = a x + b y. The lists have the same sizes, and each its own dtype. `out` may be exactly `x` or `y`; its tensors
/// must not overlap theirs in any other way.
///
/// Fails, and writes nothing, on lists that differ or were not built, null or foreign pointers, or overlap with a
/// list's first tensor.
template <class Arch, class X, class Y, class Out>
FUSEDOPS_HIDDEN status axpby(const basic_context<Arch>& ctx, scalar a, const tensor_list<X>& x, scalar b,
                             const tensor_list<Y>& y, const tensor_list<Out>& out, const axpby_options& options = {}) {
  if constexpr (detail::require_support<op::multi_tensor, Arch, X, Y, Out>()) {
    const detail::nonfinite_flag flag{options.nonfinite};
    detail::call op(ctx, "axpby", 1);
    op.reads_scalar("a", a);
    detail::declare_map_input(op, "x", x, "x", detail::table_of(x));
    op.reads_scalar("b", b);
    detail::declare_map_input(op, "y", y, "x", detail::table_of(x));
    detail::declare_map_output(op, "out", out, "x", detail::table_of(x));
    flag.declare(op);
    flag.start(op, options.accumulate);
    detail::launch_list(op, detail::table_of(x),
                        detail::axpby_formula<X, Y, Out>{a, x, b, y, out, flag, options.check_x, options.check_y});
    return op.result();
  } else {
    return {};
  }
}

FUSEDOPS_END_NAMESPACE
