"""Embedding lookups, with tokens drawn by Zipf's law as they are in text."""

from functools import partial

import torch
from torch import Tensor

from ..case import Case, Contest, compiled, poisoned, random
from ..library import Library

ROWS, COLS, TOKENS = 32768, 4096, 32000


def zipf_indices() -> Tensor:
    return torch.multinomial(1 / torch.arange(1, TOKENS + 1, device="cuda"), ROWS, replacement=True)


def lookup(indices: Tensor, weight: Tensor) -> list[Tensor]:
    return [torch.nn.functional.embedding(indices, weight)]


def lookup_backward(dy: Tensor, indices: Tensor) -> list[Tensor]:
    return [torch.ops.aten.embedding_dense_backward(dy, indices, TOKENS, -1, False)]


def forward(library: Library) -> Contest:
    indices, weight, y = zipf_indices(), random(TOKENS, COLS), poisoned(ROWS, COLS)
    peers = {"PyTorch": lambda: lookup(indices, weight), "torch.compile": compiled(lookup, indices, weight)}
    ours = partial(library.call, "embedding", ROWS, COLS, TOKENS, indices, weight, y)
    return Contest(ours, peers, lambda: [y], lambda: lookup(indices, weight.float()))


def backward(library: Library) -> Contest:
    indices, dy, dweight = zipf_indices(), random(ROWS, COLS), poisoned(TOKENS, COLS)
    peers = {"PyTorch": lambda: lookup_backward(dy, indices), "torch.compile": compiled(lookup_backward, dy, indices)}
    ours = partial(library.call, "embedding_backward", ROWS, COLS, TOKENS, dy, indices, dweight)
    return Contest(ours, peers, lambda: [dweight], lambda: lookup_backward(dy.float(), indices))


# About a quarter of the lookups are of distinct tokens; the rest of forward's reads can come from the cache.
CASES = [
    Case(f"embedding_fwd/{ROWS}x{COLS}", 2 * COLS * (ROWS + ROWS // 4), forward),
    Case(f"embedding_bwd/{ROWS}x{COLS}", 2 * COLS * (ROWS + TOKENS), backward),
]
