"""Activations, plain and gated."""

from ..calls import Call, Dense, Rows, Spec, exported, op
from .checks import FLOATS, Checks, flag
from .scaling import fused_result

FUNCTIONS = {
    name: f"fusedops::act::{name}"
    for name in ("gelu", "gelu_tanh", "quick_gelu", "silu", "relu", "squared_relu", "sigmoid", "clamped_silu")
}


def plain_form(check: Checks, x: Spec, bias: Spec | None, function: str) -> tuple[str, tuple[str, ...]]:
    """The template arguments, and the label."""
    kind = check.type_of("x", x)
    check.has("bias", bias, FLOATS, x.shape[-1:])
    arguments = f"{check.choice('function', function, FUNCTIONS)}, {flag(bias)}, {kind}, {FLOATS[(bias or x).dtype]}"
    return arguments, (check.op, function, x.dtype, f"{bias.dtype}_bias" if bias else "")


@op
def activate(
    x: Rows, bias: Dense | None, multiplier: Dense | None, *, function: str, scaling: str, element: str
) -> Call:
    """-> y, its scales, its amax"""
    check = Checks("activate")
    arguments, label = plain_form(check, x, bias, function)
    y = fused_result(check, x, multiplier, scaling, element)
    return Call(exported("activation", f"activate<{arguments}, {y.type}>", *label, y.label), y.outputs)


@op
def activate_backward(dy: Rows, x: Rows, bias: Dense | None, *, function: str) -> Call:
    """-> dx, dbias"""
    check = Checks("activate_backward")
    arguments, label = plain_form(check, x, bias, function)
    check.like("dy", dy, x)
    return Call(exported("activation", f"activate_backward<{arguments}>", *label), (x, bias))


def gated_form(check: Checks, gate: Spec, up: Spec | None, function: str) -> tuple[str, Spec]:
    """The template arguments, and the result."""
    kind = check.type_of("gate", gate)
    check.like("up", up, gate)
    check.require(up or gate.shape[-1] % 2 == 0, "without up, the last axis holds both halves, so it must be even")
    y = up or Spec((*gate.shape[:-1], gate.shape[-1] // 2), gate.dtype)
    return f"{check.choice('function', function, FUNCTIONS)}, {kind}", y


@op
def gated(gate: Rows, up: Rows | None, multiplier: Dense | None, *, function: str, scaling: str, element: str) -> Call:
    """-> y, its scales, its amax. Without `up`, it is the second half of `gate`."""
    check = Checks("gated")
    arguments, plain = gated_form(check, gate, up, function)
    y = fused_result(check, plain, multiplier, scaling, element)
    unit = exported("activation", f"gated<{arguments}, {y.type}>", "gated", function, gate.dtype, y.label)
    return Call(unit, y.outputs)


@op
def gated_backward(dy: Rows, gate: Rows, up: Rows | None, *, function: str) -> Call:
    """-> dgate, dup"""
    check = Checks("gated_backward")
    arguments, y = gated_form(check, gate, up, function)
    check.like("dy", dy, y)
    return Call(exported("activation", f"gated_backward<{arguments}>", check.op, function, gate.dtype), (gate, up))
