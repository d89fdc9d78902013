// Casts a tensor to a narrow format, in any scaling mode and either or both directions.
#pragma once

#include "../support.hpp"
#include "detail/measuring.hpp"

FUSEDOPS_BEGIN_NAMESPACE

namespace FUSEDOPS_DETAIL {

template <class X, class Q>
auto split_quantize(const Q& q, workspace_claims& claims) {
  constexpr std::uint32_t largest_bf16_bits = 0x7F7F0000U;
  const std::uint32_t cap = std::is_same_v<element_t<X>, bf16> ? largest_bf16_bits : largest_float_bits;
  return read_splitter<needs_of<Q>().two_reads()>{claims, cap}(as_output(q));
}

}  // namespace detail

/// x  [rows, cols]: a matrix, or an input of your own
/// q  [rows, cols]: a quantized tensor, or any other output, such as `both(q, transposed(qt))`
///
/// `x` is read once, or twice for a mode that needs a tensor's or column's amax first.
/// Fails, and writes nothing, on mismatched shapes or scale counts, null or foreign pointers, overlap, a bad option or
/// a short workspace.
template <class Width = any_width, class Arch, class X, class Q>
FUSEDOPS_HIDDEN status quantize(const basic_context<Arch>& ctx, const X& x, const Q& q) {
  if constexpr (detail::require_support<op::quantize, Arch, detail::element_t<X>, detail::written_t<Q>>()) {
    using source_type = detail::input_source<detail::input_t<X>>;
    const source_type source{detail::as_input(x)};
    detail::call op(ctx, "quantize", detail::map_pack_size<source_type, detail::output_t<Q>>());
    source.input.declare(op, "x");
    op.same_shape("q", detail::as_output(q).shape(), "x", source.shape());
    detail::as_output(q).declare(op, "q");
    if (!op.ok()) return op.result();
    detail::workspace_claims claims = op.claims();
    const auto reads = detail::split_quantize<X>(q, claims);
    op.uses_workspace(claims.needed());

    if constexpr (std::is_same_v<decltype(reads.measure), none_t>) {
      detail::launch_map<Width>(op, source, reads.write);
    } else {
      detail::choose_aligned<Width>(op, source.shape().cols, op.pack_size());  // refuses before anything is written
      detail::amax_clearer<Arch>{op}(reads.measure);
      detail::launch_map<Width>(op, source, reads.measure);
      detail::launch_map<Width>(op, detail::reread_source<source_type>{source}, reads.write);
    }
    return op.result();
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
