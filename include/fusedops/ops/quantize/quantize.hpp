// Casts a tensor to a narrow format, in any scaling mode and either or both directions.
#pragma once

#include "detail/calls.hpp"

FUSEDOPS_BEGIN_NAMESPACE

/// x  [rows, cols]: a matrix, or an input of your own
/// q  [rows, cols]: a quantized tensor, or any other output, such as `both(q, transposed(qt))`
///
/// `x` is read once, or twice for a mode that needs a tensor's or column's amax first.
/// Fails, and writes nothing, on mismatched shapes or scale counts, null or foreign pointers, overlap, a bad option or
/// a short workspace.
template <class Width = any_width, class Arch, class X, class Q>
FUSEDOPS_HIDDEN status quantize(const basic_context<Arch>& ctx, const X& x, const Q& q) {
  if constexpr (detail::require_support<op::quantize, Arch, detail::element_t<X>, detail::written_t<Q>>()) {
    return detail::run_quantize<Width, /*Writes=*/true>(ctx, "quantize", x, q);
  } else {
    return {};
  }
}

/// Takes the arguments of `quantize`, and looks only at their shapes, types and options.
template <class Arch, class X, class Q>
FUSEDOPS_HIDDEN std::size_t quantize_workspace_bytes(const basic_context<Arch>& /*ctx*/, const X& /*x*/, const Q& q) {
  detail::workspace_claims claims;
  detail::split_quantize<X>(q, claims);
  return claims.needed();
}

namespace device {

/// `quantize` of one row, from inside a kernel. The whole team must call it. Arguments are not checked.
template <class X, class Q>
FUSEDOPS_DEVICE void quantize(team threads, index_t row, const X& x, const Q& q) {
  if constexpr (detail::require_row_output<Q>()) {
    using formula = detail::map_rows<detail::input_t<X>, detail::output_t<Q>, 1>;
    detail::apply_to_row(threads, row, formula{detail::as_input(x), detail::as_output(q)});
  }
}

}  // namespace device
FUSEDOPS_END_NAMESPACE

#if defined(FUSEDOPS_PRECOMPILED)
#include <fusedops/precompiled/quantize.hpp>
#endif
