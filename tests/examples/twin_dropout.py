"""The trainer's dropout in PyTorch. It draws the same masks, from the definitions in the docs."""

from dataclasses import dataclass

import torch
from torch import Tensor

WORD = 0xFFFFFFFF
STEP_BETWEEN_HEADS = 0x9E3779B97F4A7C15


@dataclass(frozen=True)
class Dropout:
    """For one step."""

    probability: float
    seed: int
    step: int

    def elements(self, place: int, x: Tensor) -> Tensor:
        """x is [rows, cols]."""
        rows, cols = (torch.arange(extent, device=x.device) for extent in x.shape)
        return self.masked(x, place, [self.seed], cols // 8, rows[:, None], cols % 8)

    def scores(self, place: int, x: Tensor) -> Tensor:
        """x is [batch, heads, queries, keys]."""
        key = torch.arange(x.shape[3], device=x.device)
        query = key[:, None]
        seeds = [self.seed + head * STEP_BETWEEN_HEADS for head in range(x.shape[0] * x.shape[1])]
        first, second = 4 * (key // 16) + key % 8 // 2, 8 * (query // 16) + query % 8
        return self.masked(x, place, seeds, first, second, 4 * (key // 8 % 2) + 2 * (query // 8 % 2) + key % 2)

    def masked(self, x: Tensor, place: int, seeds: list[int], first: Tensor, second: Tensor, half: Tensor) -> Tensor:
        """Each element takes that `half` of Philox4x32-10 of (first, second, step, place). A matrix has one seed."""
        low, high = (first.new_tensor([seed >> shift & WORD for seed in seeds]).view(-1, 1, 1) for shift in (0, 32))
        state = [first, second, first.new_tensor(self.step), first.new_tensor(place)]
        for _ in range(10):
            # The products wrap around as int64, which keeps all of their bits.
            a, b = state[0] * 0xD2511F53, state[2] * 0xCD9E8D57
            state = [word & WORD for word in (b >> 32 ^ state[1] ^ low, b, a >> 32 ^ state[3] ^ high, a)]
            low, high = low + 0x9E3779B9, high + 0xBB67AE85
        bits = sum((half // 2 == i) * word for i, word in enumerate(state)) >> 16 * (half % 2) & 0xFFFF
        return x * (bits >= int(self.probability * 65536 + 0.5)).view(x.shape) / (1 - self.probability)
