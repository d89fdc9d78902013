"""Rotary position embedding."""

from typing import Any

import torch
from torch import Tensor

from ._operators import Context, Gradient, Tensors, define
from ._precision import promoted


def backward(ctx: Context, dq: Tensor | None, dk: Tensor | None) -> Tensors:
    interleaved, turned_back = ctx.options
    if dq is None:
        return None, rope_op(dk, None, *ctx.saved_tensors, interleaved, not turned_back)[0]
    return rope_op(dq, dk, *ctx.saved_tensors, interleaved, not turned_back)


rope_op = define("rope", 2, Gradient(lambda inputs, outputs: inputs[2:], backward, outputs=(0, 1)))


def rope(
    q: Tensor,
    k: Tensor | None,
    cos: Tensor,
    sin: Tensor,
    *,
    positions: Tensor | None = None,
    starts: Tensor | None = None,
    interleaved: bool = False,
) -> Any:
    """Rotates [batch, tokens, heads, size] by tables of [positions, pairs]. It returns (q, k), or without k only q."""
    if torch.is_grad_enabled() and (cos.requires_grad or sin.requires_grad):
        raise ValueError("fusedops: rope: cos and sin get no gradient, so they must not require one; detach them")
    if k is None:
        return rope_op(q, None, cos, sin, positions, starts, interleaved, False)[0]
    return rope_op(*promoted(q, k), cos, sin, positions, starts, interleaved, False)
