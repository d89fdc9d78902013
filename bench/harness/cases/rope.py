"""RoPE on Q and K. Ours and Liger's run in place; PyTorch writes new tensors, which moves as many bytes."""

from functools import partial

import torch
from torch import Tensor

from ..case import Case, Contest, eager_and_compiled, liger, random
from ..library import Library

ROWS = 32768


def angles_for(tokens: int, size: int) -> Tensor:
    frequencies = 500_000 ** (-torch.arange(0, size, 2, device="cuda") / size)
    return torch.outer(torch.arange(tokens, device="cuda"), frequencies)


def doubled_cos_sin(angles: Tensor) -> tuple[Tensor, Tensor]:
    doubled = torch.cat([angles, angles], -1)
    return doubled.cos(), doubled.sin()


def rotate(q: Tensor, k: Tensor, cos: Tensor, sin: Tensor) -> list[Tensor]:
    def one(x: Tensor) -> Tensor:
        first, second = x.chunk(2, -1)
        return x * cos[:, None] + torch.cat([-second, first], -1) * sin[:, None]

    return [one(q), one(k)]


def separate(tokens: int, q_heads: int, k_heads: int, size: int, library: Library) -> Contest:
    batch = ROWS // tokens
    q, k = random(batch, tokens, q_heads, size), random(batch, tokens, k_heads, size)
    cos, sin = (table.bfloat16() for table in doubled_cos_sin(angles_for(tokens, size)))
    for_liger = q.transpose(1, 2), k.transpose(1, 2), cos[None], sin[None]
    peers = eager_and_compiled(rotate, q, k, cos, sin) | liger(
        "rope", lambda ops: partial(ops.rope_forward, *for_liger)
    )
    ours = partial(library.call, "rope", batch, tokens, q_heads, k_heads, size, q, k, cos, sin)
    return Contest(ours, peers, lambda: [q, k], lambda: rotate(q.float(), k.float(), cos.float(), sin.float()))


def packed(tokens: int, heads: int, size: int, library: Library) -> Contest:
    """Ours takes angles, and the peers cached values."""
    batch = ROWS // tokens
    qkv, angles = random(batch, tokens, 3 * heads, size), angles_for(tokens, size)
    q, k, _ = qkv.chunk(3, 2)
    cos, sin = doubled_cos_sin(angles)
    cached = cos.bfloat16(), sin.bfloat16()
    for_liger = q.transpose(1, 2), k.transpose(1, 2), cached[0][None], cached[1][None]
    peers = eager_and_compiled(rotate, q, k, *cached) | liger("rope", lambda ops: partial(ops.rope_forward, *for_liger))
    ours = partial(library.call, "rope_qkv", batch, tokens, heads, size, qkv, angles)
    return Contest(
        ours, peers, lambda: [q.contiguous(), k.contiguous()], lambda: rotate(q.float(), k.float(), cos, sin)
    )


CASES = [
    Case(f"rope/T{ROWS}_q32_k8_d128", 4 * ROWS * 40 * 128, partial(separate, 4096, 32, 8, 128)),
    Case(f"rope_qkv/T{ROWS}_h12_d64", 4 * ROWS * 24 * 64, partial(packed, 1024, 12, 64)),
]
