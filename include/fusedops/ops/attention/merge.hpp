// Joins attention's results over two sets of keys, as context parallelism needs.
#pragma once

#include "../support.hpp"
#include "detail/merge_kernels.hpp"
#include "detail/merge_operands.hpp"

FUSEDOPS_BEGIN_NAMESPACE

/// lse = log(exp(lse_a) + exp(lse_b)), and out = out_a exp(lse_a - lse) + out_b exp(lse_b - lse)
///
/// out_a, out_b, out  [batch, tokens, heads, size], each of its own dtype. `out` may be exactly one of the others.
/// lse_a, lse_b, lse  [batch * heads, tokens], as `attention` writes them. `lse` may be exactly one of the others.
///
/// Where a part's log-sum-exp is -inf its output is ignored, and may be NaN. Two such parts give 0 and -inf.
///
/// Fails, and writes nothing, on mismatched shapes, null or foreign pointers, or any other overlap with an output.
template <class Arch, class A, class B, class Out>
FUSEDOPS_HIDDEN status merge_attention(const basic_context<Arch>& ctx, const heads_view<A>& out_a,
                                       matrix_view<const float> lse_a, const heads_view<B>& out_b,
                                       matrix_view<const float> lse_b, const heads_view<Out>& out,
                                       matrix_view<float> lse) {
  if constexpr (detail::require_support<op::merge_attention, Arch, A, B, Out>() && detail::require_writable<Out>()) {
    using formula = detail::merge_forward<std::remove_const_t<A>, std::remove_const_t<B>, Out>;
    detail::call op(ctx, "merge_attention", formula::pack_size);
    const detail::merge_operands operands(op, out_a.shape);
    const detail::merge_output<Out> merged{"out", out, "lse", lse};
    operands.writes(merged);
    operands.reads(detail::merge_input<A>{"out_a", out_a, "lse_a", lse_a}, /*has_lse=*/true, merged);
    operands.reads(detail::merge_input<B>{"out_b", out_b, "lse_b", lse_b}, /*has_lse=*/true, merged);
    detail::launch_merge(op, out_a.shape, formula{{out_a, lse_a, out_b, lse_b}, out, lse});
    return op.result();
  } else {
    return {};
  }
}

/// The gradients of both parts. Pass each pair on to `attention_backward`, as `dout` and `attention_options::dlse`.
///
/// `dlse` is the gradient of the merged log-sum-exp; `{}` leaves it out. An ignored part's gradients are 0. Each
/// output may be exactly one of the inputs. Shapes and errors are those of `merge_attention`.
template <class Arch, class Grad, class A, class B, class GradA, class GradB>
FUSEDOPS_HIDDEN status merge_attention_backward(const basic_context<Arch>& ctx, const heads_view<Grad>& dout,
                                                matrix_view<const float> dlse, const heads_view<A>& out_a,
                                                matrix_view<const float> lse_a, const heads_view<B>& out_b,
                                                matrix_view<const float> lse_b, const heads_view<GradA>& dout_a,
                                                matrix_view<float> dlse_a, const heads_view<GradB>& dout_b,
                                                matrix_view<float> dlse_b) {
  if constexpr (detail::require_support<op::merge_attention, Arch, Grad, A, B, GradA, GradB>() &&
                detail::require_writable<GradA, GradB>()) {
    using formula =
        detail::merge_backward<std::remove_const_t<Grad>, std::remove_const_t<A>, std::remove_const_t<B>, GradA, GradB>;
    detail::call op(ctx, "merge_attention_backward", formula::pack_size);
    const detail::merge_operands operands(op, out_a.shape);
    const detail::merge_output<GradA> to_a{"dout_a", dout_a, "dlse_a", dlse_a};
    const detail::merge_output<GradB> to_b{"dout_b", dout_b, "dlse_b", dlse_b};
    operands.writes(to_a);
    operands.writes(to_b);
    operands.reads(detail::merge_input<Grad>{"dout", dout, "dlse", dlse}, detail::is_given(dlse), to_a, to_b);
    operands.reads(detail::merge_input<A>{"out_a", out_a, "lse_a", lse_a}, /*has_lse=*/true, to_a, to_b);
    operands.reads(detail::merge_input<B>{"out_b", out_b, "lse_b", lse_b}, /*has_lse=*/true, to_a, to_b);
    detail::launch_merge(op, out_a.shape,
                         formula{dout, dlse, {out_a, lse_a, out_b, lse_b}, dout_a, dlse_a, dout_b, dlse_b});
    return op.result();
  } else {
    return {};
  }
}

FUSEDOPS_END_NAMESPACE
