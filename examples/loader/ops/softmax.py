"""Softmax over the last axis. A window counts queries along the axis before it; -1 leaves one of its sides open."""

from ..calls import Call, Heads, Rows, exported, op
from .checks import FLOATS, Checks, flag

MASKS = {**FLOATS, "bool": "bool"}


@op
def softmax(x: Rows, mask: Heads | None, *, log: bool, scale: float, left: int, right: int, bottom_right: bool) -> Call:
    """With a mask, both are [batch, heads, queries, keys], and its first three extents may be 1. True hides a score."""
    check = Checks("log_softmax" if log else "softmax")
    kind = check.type_of("x", x, rank=4 if mask else None)
    mask_kind = check.type_of("mask", mask, MASKS, rank=4) if mask else "void"
    label = f"{mask.dtype}_mask" if mask else ""
    unit = exported("softmax", f"softmax<{flag(log)}, {kind}, {mask_kind}>", check.op, x.dtype, label)
    return Call(unit, (x,), (scale, left, right, bottom_right))


@op
def softmax_backward(dy: Rows, y: Rows, *, log: bool, scale: float, left: int, right: int, bottom_right: bool) -> Call:
    check = Checks("log_softmax_backward" if log else "softmax_backward")
    kind = check.type_of("y", y)
    check.like("dy", dy, y)
    unit = exported("softmax", f"softmax_backward<{flag(log)}, {kind}>", check.op, y.dtype)
    return Call(unit, (y,), (scale, left, right, bottom_right))
