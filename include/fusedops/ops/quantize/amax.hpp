// The largest magnitude in a tensor.
#pragma once

#include "detail/calls.hpp"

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

/// The first read of `quantize(ctx, x, q)` alone: writes the `amax` option of each `tensor_scaled` or `nvfp4_scaled`
/// tensor in `q`, after its Hadamard rotation if it has one. Checks and fails as `quantize` does.
template <class Width = any_width, class Arch, class X, class Q, class = decltype(Q::needs)>
FUSEDOPS_HIDDEN status amax(const basic_context<Arch>& ctx, const X& x, const Q& q) {
  using needs = detail::output_needs;
  constexpr bool has_amax = Q::needs.any(needs::tensor_amax) && !Q::needs.any(needs::whole_row | needs::column_sums);
  static_assert(
      has_amax,
      "fusedops: amax takes a float*, or tensor_scaled and nvfp4_scaled tensors without row_scaled or a bias gradient");
  if constexpr (has_amax && detail::require_support<op::amax, Arch, detail::element_t<X>>()) {
    return detail::run_quantize<Width, /*Writes=*/false>(ctx, "amax", x, q);
  } else {
    return {};
  }
}

FUSEDOPS_END_NAMESPACE
