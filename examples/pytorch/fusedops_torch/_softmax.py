"""Softmax and its logarithm, with a scale, a mask and a window."""

import math

from torch import Tensor

from ._operators import Context, Gradient, Tensors, define
from ._scores import Window, over_scores, sides_of, summed_to


def keep(inputs: Tensors, outputs: Tensors) -> Tensors:
    mask = inputs[1]
    return outputs[0], mask if mask is not None and mask.requires_grad else None


def backward(ctx: Context, dy: Tensor) -> Tensors:
    y, mask = ctx.saved_tensors
    dx = softmax_backward_op(dy, y, *ctx.options)
    scale = ctx.options[1]
    return dx, None if mask is None else summed_to(dx, mask.shape) / scale


softmax_op = define("softmax", 1, Gradient(keep, backward))
softmax_backward_op = define("softmax_backward")


def with_four_axes(x: Tensor) -> Tensor:
    return x.reshape(math.prod(x.shape[:-3]), *(1, 1, *x.shape)[-3:])


def along_rows(
    log: bool, x: Tensor, scale: float, mask: Tensor | None, causal: bool, window: Window | None, bottom_right: bool
) -> Tensor:
    name = "log_softmax" if log else "softmax"
    options = (log, scale, *sides_of(name, window, causal), bottom_right)
    if mask is None or x.ndim == 0:  # the operator refuses the latter
        return softmax_op(x, mask, *options)
    mask = over_scores(f"{name}: mask", mask, x.shape)
    if math.prod(mask.shape[:-3]) != 1:
        # The axes that merge into the batch broadcast together or not at all.
        mask = mask.expand(*x.shape[:-3], -1, -1, -1)
    return softmax_op(with_four_axes(x), with_four_axes(mask), *options).view(x.shape)


def softmax(
    x: Tensor,
    *,
    scale: float = 1.0,
    mask: Tensor | None = None,
    causal: bool = False,
    window: Window | None = None,
    bottom_right: bool = False,
) -> Tensor:
    """Of `scale * x + mask`, over the last axis. In a boolean mask, True hides. A row that is all hidden gives 0."""
    return along_rows(False, x, scale, mask, causal, window, bottom_right)


def log_softmax(
    x: Tensor,
    *,
    scale: float = 1.0,
    mask: Tensor | None = None,
    causal: bool = False,
    window: Window | None = None,
    bottom_right: bool = False,
) -> Tensor:
    """The logarithm of `softmax`, which is -inf where a score is hidden."""
    return along_rows(True, x, scale, mask, causal, window, bottom_right)
