"""A linear layer whose three products are in block-scaled FP8.

Blocks must run along the axis that a product sums over. Each tensor enters two products that sum over different axes,
so it is quantized twice, in one pass: as it is, and transposed.
"""

import torch
from torch import Tensor

from ._kernels import as_matrix, name_of
from ._operators import Context, define, refuse_double_backward
from ._precision import product_dtype
from ._quantize import Quantized, dequantize_op, native_element

ROWS, TILES = "block_1x128", "block_128x128"

quantize_both_op = define("quantize_both", 4)
scaled_linear_op = define("scaled_linear")


class Fp8Linear(torch.autograd.Function):
    """With `codes` and `scales`, `x` is only their stand-in."""

    @staticmethod
    def forward(
        ctx: Context,
        x: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        codes: Tensor | None,
        scales: Tensor | None,
        element: str,
        dtype: torch.dtype,
    ) -> Tensor:
        ctx.element, ctx.x_dtype, ctx.weight_dtype = element, name_of(x.dtype), name_of(weight.dtype)
        ctx.has_transposed_x = codes is None
        if codes is None:
            codes, scales, *kept_x = quantize_both_op(as_matrix(x), ROWS, element)
            leading = x.shape[:-1]
            codes, scales = codes.view(x.shape), scales.view(*leading, scales.shape[-1])
        else:
            kept_x = [codes, scales]
        weight_codes, weight_scales, *transposed_weight = quantize_both_op(weight, TILES, element)
        ctx.save_for_backward(*kept_x, *transposed_weight)
        bias = None if bias is None else bias.to(dtype)
        return scaled_linear_op(codes, scales, weight_codes, weight_scales, bias, TILES, element, name_of(dtype))

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> tuple[Tensor | None, ...]:
        refuse_double_backward("fp8_linear")
        x_codes, x_scales, *transposed_weight = ctx.saved_tensors
        x_grad, weight_grad, bias_grad = ctx.needs_input_grad[:3]
        rows = as_matrix(dy)
        codes, scales, *transposed_dy = quantize_both_op(rows, ROWS, ctx.element)
        dx = dweight = None
        if x_grad:
            dx = scaled_linear_op(codes, scales, *transposed_weight, None, TILES, ctx.element, ctx.x_dtype)
            dx = dx.view(*dy.shape[:-1], dx.shape[-1])
        if weight_grad:
            if not ctx.has_transposed_x:  # a norm works row by row, and cannot write it
                x = dequantize_op(x_codes, x_scales, None, ROWS, ctx.element, False, ctx.x_dtype)
                _, _, x_codes, x_scales = quantize_both_op(as_matrix(x), ROWS, ctx.element)
            dweight = scaled_linear_op(*transposed_dy, x_codes, x_scales, None, ROWS, ctx.element, ctx.weight_dtype)
        dbias = rows.sum(0, dtype=torch.float32) if bias_grad else None
        return dx, dweight, dbias, None, None, None, None


def fp8_linear(x: Tensor | Quantized, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`x @ weight.T + bias`. `x` may come from a norm or an activation with `scaling="block_1x128"`."""
    if isinstance(x, Quantized):
        if x.scaling != ROWS:
            raise ValueError(f"fusedops: fp8_linear: x has {x.scaling} scaling, it must have {ROWS}")
        values, codes, scales, element = x.stand_in, x.codes, x.scales, x.element
    else:
        values, codes, scales, element = x, None, None, native_element(x.device)
    if weight.ndim != 2 or values.shape[-1:] != weight.shape[1:]:
        shapes = f"x has the shape {tuple(values.shape)} and weight {tuple(weight.shape)}"
        raise ValueError(f"fusedops: fp8_linear: {shapes}, they must be [..., in] and [out, in]")
    return Fp8Linear.apply(values, weight, bias, codes, scales, element, product_dtype(values))
