"""Embedding lookups, with tokens drawn by Zipf's law as they are in text, and index_mul_2d on a graph's edges."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from ..case import Case, Contest, compiled, eager_and_compiled, poisoned, random
from ..library import Library

ROWS, COLS, TOKENS = 32768, 4096, 32000
EDGES, FEATURES = 1 << 20, 64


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


def index_mul(indices: Tensor, table: Tensor, x: Tensor) -> list[Tensor]:
    return [table.index_select(0, indices) * x]


def summed_by_token(indices: Tensor, terms: Tensor, table: Tensor) -> Tensor:
    """By atomic additions, so unlike ours the bits differ between runs."""
    return torch.zeros_like(table, dtype=torch.float32).index_add_(0, indices, terms.float()).to(table.dtype)


def index_mul_backward(indices: Tensor, dy: Tensor, table: Tensor, x: Tensor) -> list[Tensor]:
    return [summed_by_token(indices, dy * x, table), table.index_select(0, indices) * dy]


def index_mul_double_backward(
    indices: Tensor, ddtable: Tensor, ddx: Tensor, dy: Tensor, table: Tensor, x: Tensor
) -> list[Tensor]:
    ddrows = ddtable.index_select(0, indices)
    ddy = torch.addcmul(ddrows * x, table.index_select(0, indices), ddx)
    return [ddy, summed_by_token(indices, dy * ddx, table), ddrows * dy]


#: The function, and for each of its inputs and outputs whether it has a row for each token or for each index.
PRODUCTS: dict[str, tuple[Callable[..., list[Tensor]], str, str]] = {
    "fwd": (index_mul, "ti", "i"),
    "bwd": (index_mul_backward, "iti", "ti"),
    "double_bwd": (index_mul_double_backward, "tiiti", "iti"),
}


def product(direction: str, rows: int, tokens: int, dtype: torch.dtype, library: Library) -> Contest:
    function, reads, writes = PRODUCTS[direction]
    heights = {"t": tokens, "i": rows}
    indices = torch.randint(tokens, (rows,), device="cuda")
    inputs = [random(heights[kind], FEATURES, dtype=dtype) for kind in reads]
    outputs = [poisoned(heights[kind], FEATURES, dtype=dtype) for kind in writes]
    name = f"{function.__name__}_{str(dtype).removeprefix('torch.')}"
    ours = partial(library.call, name, rows, FEATURES, tokens, indices, *inputs, *outputs)
    peers = eager_and_compiled(function, indices, *inputs)
    return Contest(ours, peers, lambda: outputs, lambda: function(indices, *(each.float() for each in inputs)))


def product_case(direction: str, tokens: int, dtype: torch.dtype) -> Case:
    matrices = "".join(PRODUCTS[direction][1:])
    rows_moved = matrices.count("t") * tokens + matrices.count("i") * EDGES
    return Case(
        f"index_mul_2d_{direction}{'_fp32' if dtype == torch.float32 else ''}/{EDGES}x{FEATURES}_of_{tokens}",
        rows_moved * FEATURES * dtype.itemsize + 8 * EDGES,
        partial(product, direction, EDGES, tokens, dtype),
    )


# About a quarter of the lookups are of distinct tokens; the rest of forward's reads can come from the cache.
CASES = [
    Case(f"embedding_fwd/{ROWS}x{COLS}", 2 * COLS * (ROWS + ROWS // 4), forward),
    Case(f"embedding_bwd/{ROWS}x{COLS}", 2 * COLS * (ROWS + TOKENS), backward),
    *(product_case(direction, 32768, torch.float32) for direction in PRODUCTS),
    *(product_case(direction, 32768, torch.bfloat16) for direction in ("fwd", "bwd")),
    product_case("bwd", 128, torch.float32),
]
