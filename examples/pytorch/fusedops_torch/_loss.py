"""Cross entropy, with or without the linear head before it."""

import torch
from torch import Tensor

from ._operators import Context, Gradient, Tensors, define
from ._precision import factors


def backward(ctx: Context, dloss: Tensor) -> Tensors:
    return (cross_entropy_backward_op(dloss, *ctx.saved_tensors, *ctx.options),)


def scaled(gradient: Tensor, dloss: Tensor, dtype: torch.dtype) -> Tensor:
    """In one pass, with no float32 temporary. A `dloss` without axes would be rounded to the gradient's dtype first."""
    return torch.mul(gradient, dloss.view(1), out=torch.empty_like(gradient, dtype=dtype))


def linear_backward(ctx: Context, dloss: Tensor) -> Tensors:
    dx, dweight, like_inputs = ctx.saved_tensors
    if dx is None:
        raise RuntimeError("fusedops: linear_cross_entropy ran without with_grad, so it has no gradient")
    pairs = zip((dx, dweight), ctx.needs_input_grad, strict=False)
    return [scaled(gradient, dloss, like_inputs.dtype) if needed else None for gradient, needed in pairs]


def linear_keep(inputs: Tensors, outputs: Tensors) -> Tensors:
    x: Tensor = inputs[0]
    return *outputs[1:], x.new_empty(0)  # for its dtype, without keeping x alive


cross_entropy_op = define("cross_entropy", 2, Gradient(lambda inputs, outputs: (*inputs, outputs[1]), backward))
cross_entropy_backward_op = define("cross_entropy_backward")
linear_cross_entropy_op = define("linear_cross_entropy", 3, Gradient(linear_keep, linear_backward))


def cross_entropy(
    logits: Tensor,
    labels: Tensor,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
    z_loss: float = 0.0,
    soft_cap: float = 0.0,
) -> Tensor:
    """The classes are the last axis of `logits`, and `labels` has the others. The loss is float32."""
    return cross_entropy_op(logits, labels, ignore_index, reduction, label_smoothing, z_loss, soft_cap)[0]


def linear_cross_entropy(
    x: Tensor,
    weight: Tensor,
    labels: Tensor,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
    z_loss: float = 0.0,
    soft_cap: float = 0.0,
) -> Tensor:
    """The cross entropy of `x @ weight.T`, without storing all those logits. Forward computes the gradients too."""
    x, weight = factors(x, weight)
    with_grad = torch.is_grad_enabled() and (x.requires_grad or weight.requires_grad)
    options = (ignore_index, reduction, label_smoothing, z_loss, soft_cap)
    return linear_cross_entropy_op(x, weight, labels, with_grad, *options)[0]
