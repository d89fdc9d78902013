"""RMSNorm and LayerNorm, as functions and as modules."""

from typing import Any

import torch
from torch import Tensor

from ._operators import Context, Gradient, Tensors, define
from ._precision import promoted
from ._quantize import format_for, result_of, shape_of_first

#: PyTorch's default for every dtype that it normalizes in float32.
RMS_EPS = torch.finfo(torch.float32).eps


def keep(inputs: Tensors, outputs: Tensors) -> Tensors:
    x, _, weight, _, _ = inputs
    total, mean, rstd = outputs[3:6]
    return x if total is None else total, weight, mean, rstd


def backward(ctx: Context, dy: Tensor | None, dsum: Tensor | None) -> Tensors:
    if dy is None:
        return dsum, dsum
    _, _, zero_centered, _, _ = ctx.options
    weight_grad, bias_grad = ctx.needs_input_grad[2:4]
    dx, dweight, dbias = norm_backward_op(dy, dsum, *ctx.saved_tensors, zero_centered, weight_grad, bias_grad)
    return dx, dx, dweight, dbias


norm_op = define("norm", 6, Gradient(keep, backward, outputs=(0, 3)), shape_of_first)
norm_backward_op = define("norm_backward", 3)


def rms_norm(
    x: Tensor,
    weight: Tensor | None = None,
    eps: float | None = None,
    *,
    residual: Tensor | None = None,
    zero_centered_weight: bool = False,
    scaling: str | None = None,
    element: str | None = None,
    multiplier: Tensor | None = None,
) -> Any:
    """Over the last axis. With a `residual` it normalizes the sum and returns (y, sum). `scaling` quantizes y."""
    if residual is not None:
        x, residual = promoted(x, residual)
    form = format_for(x, scaling, element)
    eps = RMS_EPS if eps is None else eps
    outputs = norm_op(x, residual, weight, None, multiplier, False, eps, zero_centered_weight, *form)
    y = result_of(outputs, *form)
    return y if residual is None else (y, outputs[3])


def layer_norm(
    x: Tensor,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    *,
    residual: Tensor | None = None,
    zero_centered_weight: bool = False,
    scaling: str | None = None,
    element: str | None = None,
    multiplier: Tensor | None = None,
) -> Any:
    """Over the last axis. With a `residual` it normalizes the sum and returns (y, sum). `scaling` quantizes y."""
    if residual is not None:
        x, residual = promoted(x, residual)
    if weight is None and bias is not None and bias.dtype != x.dtype:
        # Backward writes the bias's gradient in the weight's dtype, and without one would round it to that of x.
        weight, zero_centered_weight = torch.ones_like(bias), False
    form = format_for(x, scaling, element)
    outputs = norm_op(x, residual, weight, bias, multiplier, True, eps, zero_centered_weight, *form)
    y = result_of(outputs, *form)
    return y if residual is None else (y, outputs[3])


def flattened(name: str, shape: tuple[int, ...], x: Tensor, *parameters: Tensor | None) -> list[Tensor | None]:
    """Merges the axes that a module normalizes."""
    if x.shape[-len(shape) :] != shape:
        raise ValueError(f"fusedops: {name}: x has the shape {tuple(x.shape)}, it must end in {shape}")
    return [None if each is None else each.flatten(-len(shape)) for each in (x, *parameters)]


class LayerNorm(torch.nn.LayerNorm):
    """`torch.nn.LayerNorm`, with the same arguments and state."""

    def forward(self, input: Tensor) -> Tensor:
        x, weight, bias = flattened("LayerNorm", self.normalized_shape, input, self.weight, self.bias)
        y = layer_norm(x, weight, bias, self.eps)
        return y if y.ndim == input.ndim else y.view(input.shape)


class RMSNorm(torch.nn.RMSNorm):
    """`torch.nn.RMSNorm`, with the same arguments and state."""

    def forward(self, x: Tensor) -> Tensor:
        rows, weight = flattened("RMSNorm", self.normalized_shape, x, self.weight)
        y = rms_norm(rows, weight, self.eps)
        return y if y.ndim == x.ndim else y.view(x.shape)
