"""Merging attention's results over two sets of keys."""

import torch
from torch import Tensor

from ..case import Case, Contest, eager_and_compiled, poisoned, random
from ..library import Library

BATCH, TOKENS, HEADS, SIZE = SHAPE = (4, 4096, 32, 128)
LSE_SHAPE = (BATCH, HEADS, TOKENS)


def per_channel(weight: Tensor) -> Tensor:
    return weight.transpose(1, 2)[..., None]


def merge(out_a: Tensor, lse_a: Tensor, out_b: Tensor, lse_b: Tensor) -> list[Tensor]:
    lse = torch.logaddexp(lse_a, lse_b)
    out = out_a * per_channel((lse_a - lse).exp()) + out_b * per_channel((lse_b - lse).exp())
    return [out.to(out_a.dtype), lse]


def merge_backward(dout: Tensor, out_a: Tensor, lse_a: Tensor, out_b: Tensor, lse_b: Tensor) -> list[Tensor]:
    a, b = torch.sigmoid(lse_a - lse_b), torch.sigmoid(lse_b - lse_a)
    shift = a * b * (dout * (out_a.float() - out_b)).sum(-1).transpose(1, 2)
    return [(dout * per_channel(a)).to(dout.dtype), shift, (dout * per_channel(b)).to(dout.dtype), -shift]


def parts() -> list[Tensor]:
    return [each for _ in "ab" for each in (random(*SHAPE), random(*LSE_SHAPE, dtype=torch.float32))]


def unwritten() -> list[Tensor]:
    return [poisoned(*SHAPE), poisoned(*LSE_SHAPE, dtype=torch.float32)]


def forward(library: Library) -> Contest:
    inputs, outputs = parts(), unwritten()
    return Contest(
        lambda: library.call("merge", *SHAPE, *inputs, *outputs),
        eager_and_compiled(merge, *inputs),
        lambda: outputs,
        lambda: merge(*(each.float() for each in inputs)),
    )


def backward(library: Library) -> Contest:
    inputs, outputs = [random(*SHAPE), *parts()], unwritten() + unwritten()
    return Contest(
        lambda: library.call("merge_backward", *SHAPE, *inputs, *outputs),
        eager_and_compiled(merge_backward, *inputs),
        lambda: outputs,
        lambda: merge_backward(*(each.float() for each in inputs)),
    )


ROWS = BATCH * TOKENS * HEADS
NAME = f"T{BATCH * TOKENS}_h{HEADS}_d{SIZE}"
CASES = [
    Case(f"merge_attention_fwd/{NAME}", ROWS * (3 * 2 * SIZE + 3 * 4), forward),
    Case(f"merge_attention_bwd/{NAME}", ROWS * (5 * 2 * SIZE + 4 * 4), backward),
]
