"""Softmax: plain, causal and masked. The scale is 1, which costs the peers no pass of its own."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from ..case import Call, Case, Contest, compiled, eager_and_compiled, liger, poisoned, random
from ..library import Library
from .norm import SHAPES

CAUSAL_MATRICES, CAUSAL_SIZE = 64, 2048


def softmax(x: Tensor) -> Tensor:
    return torch.softmax(x, -1)


def softmax_backward(dy: Tensor, y: Tensor) -> Any:
    return torch.ops.aten._softmax_backward_data(dy, y, -1, y.dtype)


def masked_softmax(x: Tensor, hidden: Tensor) -> Tensor:
    return softmax(x.masked_fill(hidden, -torch.inf))


def future(x: Tensor) -> Tensor:
    positions = torch.arange(x.shape[-1], device=x.device)
    return positions[None, :] > positions[:, None]


def causal_softmax(x: Tensor) -> Tensor:
    """Compiled, this computes the mask instead of reading it."""
    return masked_softmax(x, future(x))


def forward(rows: int, cols: int, library: Library) -> Contest:
    x, y = random(rows, cols), poisoned(rows, cols)
    peers = {**eager_and_compiled(softmax, x), **liger("softmax", lambda ops: lambda: ops._softmax_forward(x))}
    ours = partial(library.call, "softmax", rows, cols, 0, x, y)
    return Contest(ours, peers, lambda: [y], lambda: [softmax(x.float())])


def backward_contest(y: Tensor, causal_queries: int, library: Library) -> Contest:
    """The peers need no mask, because a hidden probability is 0."""
    dy, dx = random(*y.shape), poisoned(*y.shape)

    def with_liger(ops: Any) -> Call:
        _, *launch = ops._softmax_forward(y)
        return lambda: ops._softmax_backward(dy, y, *launch)

    peers = {**eager_and_compiled(softmax_backward, dy, y), **liger("softmax", with_liger)}
    cols = y.shape[-1]
    ours = partial(library.call, "softmax_backward", y.numel() // cols, cols, causal_queries, dy, y, dx)
    return Contest(ours, peers, lambda: [dx], lambda: [softmax_backward(dy.float(), y.float())])


def backward(rows: int, cols: int, library: Library) -> Contest:
    return backward_contest(softmax(random(rows, cols)), 0, library)


def causal_forward(matrices: int, size: int, library: Library) -> Contest:
    x, y = random(matrices, size, size), poisoned(matrices, size, size)
    peers: dict[str, Call] = {
        "PyTorch": partial(masked_softmax, x, future(x)),
        "torch.compile": compiled(causal_softmax, x),
    }
    ours = partial(library.call, "softmax", matrices * size, size, size, x, y)
    return Contest(ours, peers, lambda: [y], lambda: [causal_softmax(x.float())])


def causal_backward(matrices: int, size: int, library: Library) -> Contest:
    return backward_contest(causal_softmax(random(matrices, size, size)), size, library)


def masked_forward(batch: int, heads: int, size: int, library: Library) -> Contest:
    x, y = random(batch, heads, size, size), poisoned(batch, heads, size, size)
    hidden = torch.rand(batch, 1, size, size, device="cuda") < 0.25
    ours = partial(library.call, "masked_softmax", batch, heads, size, x, hidden, y)
    peers = eager_and_compiled(masked_softmax, x, hidden)
    return Contest(ours, peers, lambda: [y], lambda: [masked_softmax(x.float(), hidden)])


def causal_case(name: str, make: Any, bytes_per_element: int) -> Case:
    """Half of each input is read, and all of the output is written."""
    shape = f"{CAUSAL_MATRICES}x{CAUSAL_SIZE}x{CAUSAL_SIZE}"
    moved = bytes_per_element * CAUSAL_MATRICES * CAUSAL_SIZE**2
    return Case(f"{name}/{shape}", moved, partial(make, CAUSAL_MATRICES, CAUSAL_SIZE))


CASES = [
    *(Case(f"softmax_fwd/{r}x{c}", 4 * r * c, partial(forward, r, c)) for r, c in SHAPES),
    *(Case(f"softmax_bwd/{r}x{c}", 6 * r * c, partial(backward, r, c)) for r, c in SHAPES),
    causal_case("causal_softmax_fwd", causal_forward, 3),
    causal_case("causal_softmax_bwd", causal_backward, 4),
    Case("masked_softmax_fwd/8x16x1024x1024", (4 * 16 + 1) * 8 * 1024**2, partial(masked_forward, 8, 16, 1024)),
]
