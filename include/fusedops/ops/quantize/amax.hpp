// The largest magnitude in a tensor.
#pragma once

#include "../support.hpp"
#include "detail/measuring.hpp"

FUSEDOPS_BEGIN_NAMESPACE

struct amax_options {
  bool accumulate = false;  ///< only raise the result, which must then not be negative
};

/// *result = max |x|, which is NaN if any element is, and 0 if there is none.
///
/// x       [rows, cols]: a matrix, or an input of your own
/// result  one float on the device
///
/// Fails, and writes nothing, on null or foreign pointers, or overlap.
template <class Width = any_width, class Arch, class X>
FUSEDOPS_HIDDEN status amax(const basic_context<Arch>& ctx, const X& x, float* result,
                            const amax_options& options = {}) {
  if constexpr (detail::require_support<op::amax, Arch, detail::element_t<X>>()) {
    const detail::input_source<detail::input_t<X>> source{detail::as_input(x)};
    detail::call op(ctx, "amax", source.pack_size);
    source.input.declare(op, "x");
    op.writes_elements("result", vector(result, 1));
    detail::choose_aligned<Width>(op, source.shape().cols, source.pack_size);  // refuses before anything is written
    if (!options.accumulate) detail::launch_clear(op, vector(result, 1));
    detail::launch_map<Width>(op, source, detail::amax_output{source.shape(), result});
    return op.result();
  } else {
    return {};
  }
}

FUSEDOPS_END_NAMESPACE
