"""References in plain PyTorch that several tests share."""

import math

import torch
import torch.nn.functional as F

ELEMENTS = {"e4m3": torch.float8_e4m3fn, "e5m2": torch.float8_e5m2, "e4m3_fnuz": torch.float8_e4m3fnuz}


def outside_window(queries, keys, device, causal=False, window=(None, None), bottom_right=False):
    faced = torch.arange(queries, device=device)[:, None] + (keys - queries if bottom_right else 0)
    ahead = torch.arange(keys, device=device) - faced
    left, right = (math.inf if side is None else side for side in window)
    return (ahead < -left) | (ahead > (0 if causal else right))


def block_amax(x, height, width):
    """For each element of a matrix, the largest magnitude in its block."""
    rows, cols = x.shape
    padded = F.pad(x.abs(), (0, -cols % width, 0, -rows % height))
    largest = padded.unflatten(1, (-1, width)).unflatten(0, (-1, height)).amax((1, 3))
    return largest.repeat_interleave(height, 0).repeat_interleave(width, 1)[:rows, :cols]


def power_of_two_below(x):
    return torch.ldexp(torch.ones_like(x), torch.frexp(x).exponent - 1)


def through_fp8(x, height, element):
    """A matrix after block scaling, in float64."""
    values, dtype = x.detach().float().cpu(), ELEMENTS[element]
    multiplier = power_of_two_below(torch.tensor(torch.finfo(dtype).max) / block_amax(values, height, 128))
    return ((values * multiplier).to(dtype).double() / multiplier).to(x.device)


def swiglu(x):
    gate, up = x.chunk(2, -1)
    return F.silu(gate) * up
