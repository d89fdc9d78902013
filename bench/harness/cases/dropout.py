"""Dropout. The peers draw masks of their own, and their backward reads a stored one."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from ..case import Case, Contest, eager_and_compiled, poisoned, random
from ..library import Library

PROBABILITY = 0.125  # as in bench/calls/dropout.cpp
SEED, OFFSET = 1234, 56
ROWS, COLS = 32768, 4096
LOW_WORD = 0xFFFFFFFF


def device_key() -> Tensor:
    return torch.tensor([SEED, OFFSET], dtype=torch.int64, device="cuda")


def kept() -> Tensor:
    """The mask that docs/softmax.md defines. Products wrap around in int64, which leaves their bits right."""
    rows, groups = torch.meshgrid(
        torch.arange(ROWS, device="cuda"), torch.arange(COLS // 8, device="cuda"), indexing="ij"
    )
    words = [groups, rows, torch.full_like(rows, OFFSET), torch.zeros_like(rows)]
    for step in range(10):
        first, second = words[0] * 0xD2511F53, words[2] * 0xCD9E8D57
        keys = (SEED + step * 0x9E3779B9, step * 0xBB67AE85)
        mixed = [(second >> 32) ^ words[1] ^ keys[0], second, (first >> 32) ^ words[3] ^ keys[1], first]
        words = [word & LOW_WORD for word in mixed]
    halves = [half >= PROBABILITY * 65536 for word in words for half in (word & 0xFFFF, word >> 16)]
    return torch.stack(halves, -1).view(ROWS, COLS)


def dropout(x: Tensor) -> Tensor:
    return torch.nn.functional.dropout(x, PROBABILITY)


def dropout_backward(dy: Tensor, mask: Tensor) -> Any:
    return torch.ops.aten.native_dropout_backward(dy, mask, 1 / (1 - PROBABILITY))


def bias_dropout_residual(x: Tensor, bias: Tensor, residual: Tensor) -> Tensor:
    return residual + dropout(x + bias)


def with_our_mask(values: Tensor) -> Tensor:
    return values.float() * kept() / (1 - PROBABILITY)


def forward(library: Library) -> Contest:
    x, y = random(ROWS, COLS), poisoned(ROWS, COLS)
    ours = partial(library.call, "dropout", ROWS, COLS, device_key(), x, y)
    return Contest(ours, eager_and_compiled(dropout, x), lambda: [y], lambda: [with_our_mask(x)])


def backward(library: Library) -> Contest:
    dy, dx = random(ROWS, COLS), poisoned(ROWS, COLS)
    ours = partial(library.call, "dropout_backward", ROWS, COLS, device_key(), dy, dx)
    return Contest(ours, eager_and_compiled(dropout_backward, dy, kept()), lambda: [dx], lambda: [with_our_mask(dy)])


def residual_forward(library: Library) -> Contest:
    x, bias, residual, y = random(ROWS, COLS), random(COLS), random(ROWS, COLS), poisoned(ROWS, COLS)
    ours = partial(library.call, "bias_dropout_residual", ROWS, COLS, device_key(), x, bias, residual, y)
    peers = eager_and_compiled(bias_dropout_residual, x, bias, residual)
    return Contest(ours, peers, lambda: [y], lambda: [residual + with_our_mask(x.float() + bias)])


CASES = [
    Case(f"dropout_fwd/{ROWS}x{COLS}", 4 * ROWS * COLS, forward),
    Case(f"dropout_bwd/{ROWS}x{COLS}", 4 * ROWS * COLS, backward),
    Case(f"bias_dropout_residual_fwd/{ROWS}x{COLS}", 6 * ROWS * COLS, residual_forward),
]
