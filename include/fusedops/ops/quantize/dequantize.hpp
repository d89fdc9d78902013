// Turns a quantized tensor back into values.
#pragma once

#include "../support.hpp"
#include "detail/dequantized.hpp"

FUSEDOPS_BEGIN_NAMESPACE

/// y = q * scale
///
/// q  [rows, cols]: a quantized tensor, whose elements may be const
/// y  [rows, cols]: a matrix, or another output, such as `transposed(y)` or a tensor in another block mode
///
/// Fails, and writes nothing, on mismatched shapes or scale counts, null or foreign pointers, or any overlap.
template <class Width = any_width, class Arch, class T, class Mode, class Y>
FUSEDOPS_HIDDEN status dequantize(const basic_context<Arch>& ctx, const detail::quantized_tensor<T, Mode>& q,
                                  const Y& y) {
  constexpr bool is_simple =
      !detail::needs_of<Y>().any(detail::output_needs::whole_row | detail::output_needs::column_sums);
  static_assert(is_simple,
                "fusedops: row_scaled and a bias gradient cannot be fused into dequantize. Write a plain matrix, then "
                "call fusedops::quantize");
  if constexpr (is_simple && detail::require_support<op::dequantize, Arch, detail::written_t<Y>>() &&
                detail::require_one_read<std::conditional_t<is_simple, Y, none_t>>()) {
    const detail::dequantized<T, Mode> source{q};
    const auto output = detail::as_output(y);
    detail::call op(ctx, "dequantize", source.pack_size);
    q.declare_read(op, "q");
    detail::declare_output(op, "y", output, "q", q.shape());
    detail::launch_map<Width>(op, source, output);
    return op.result();
  } else {
    return {};
  }
}

FUSEDOPS_END_NAMESPACE

#if defined(FUSEDOPS_PRECOMPILED)
#include <fusedops/precompiled/dequantize.hpp>
#endif
