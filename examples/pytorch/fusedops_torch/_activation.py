"""Activations, plain and gated."""

from typing import Any

from torch import Tensor

from ._loader.calls import Shape
from ._operators import Context, Gradient, Tensors, define
from ._precision import promoted
from ._quantize import format_for, result_of, shape_of_first


def keep(inputs: Tensors, outputs: Tensors) -> Tensors:
    return inputs[:2]


def activate_backward(ctx: Context, dy: Tensor) -> Tensors:
    return activate_backward_op(dy, *ctx.saved_tensors, ctx.options[0])


def gated_backward(ctx: Context, dy: Tensor) -> Tensors:
    return gated_backward_op(dy, *ctx.saved_tensors, ctx.options[0])


def gated_shape(gate: Tensor, up: Tensor | None, *_: Any) -> Shape:
    return (*gate.shape[:-1], gate.shape[-1] // 2) if up is None else up.shape


activate_op = define("activate", 3, Gradient(keep, activate_backward), shape_of_first)
activate_backward_op = define("activate_backward", 2)
gated_op = define("gated", 3, Gradient(keep, gated_backward), gated_shape)
gated_backward_op = define("gated_backward", 2)


def activate(
    x: Tensor,
    function: str,
    bias: Tensor | None = None,
    *,
    scaling: str | None = None,
    element: str | None = None,
    multiplier: Tensor | None = None,
) -> Any:
    """function(x + bias), which `scaling` quantizes."""
    form = format_for(x, scaling, element)
    return result_of(activate_op(x, bias, multiplier, function, *form), *form)


def gated(
    gate: Tensor,
    up: Tensor | None = None,
    function: str = "silu",
    *,
    scaling: str | None = None,
    element: str | None = None,
    multiplier: Tensor | None = None,
) -> Any:
    """function(gate) * up, which `scaling` quantizes. Without `up`, it is the second half of gate's last axis."""
    if up is not None:
        gate, up = promoted(gate, up)
    form = format_for(gate, scaling, element)
    return result_of(gated_op(gate, up, multiplier, function, *form), *form)


def swiglu(
    gate: Tensor,
    up: Tensor | None = None,
    *,
    scaling: str | None = None,
    element: str | None = None,
    multiplier: Tensor | None = None,
) -> Any:
    """`gated` with SiLU."""
    return gated(gate, up, "silu", scaling=scaling, element=element, multiplier=multiplier)
