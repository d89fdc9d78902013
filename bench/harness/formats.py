"""The scaling modes of docs/scaling.md in PyTorch, for rows of whole blocks, each finite and not all zero.

Run eagerly, each gives the documented bits, so it serves as the reference and as a peer. It returns the codes, and
the scales as a matrix with an element for each block.
"""

from collections.abc import Callable

import torch
from torch import Tensor

E4M3_MAX = 448.0
E2M1_MAX = 6.0

#: From the blocks' amaxes to their multipliers and their stored scales.
Rule = Callable[[Tensor], tuple[Tensor, Tensor]]


def padded(x: Tensor, rows: int, cols: int) -> Tensor:
    """With zeros, up to multiples of `rows` and `cols`."""
    below, right = -x.shape[0] % rows, -x.shape[1] % cols
    return torch.nn.functional.pad(x, (0, right, 0, below)) if below or right else x


def over(numerator: float, x: Tensor) -> Tensor:
    """`numerator / x` would multiply by a reciprocal, and so round twice."""
    return torch.full_like(x, numerator) / x


def to_e4m3(x: Tensor) -> Tensor:
    return x.clamp(-E4M3_MAX, E4M3_MAX).to(torch.float8_e4m3fn)


def to_e2m1(x: Tensor) -> Tensor:
    """PyTorch has no such cast. Codes lie 0.5 apart up to 2, then 1 apart up to 4, and then 2."""
    size = x.abs()
    code = (size * 2).round().minimum(size.round() + 2).minimum((size * 0.5).round() + 4).clamp(max=7)
    nibbles = code.int() | ((x.view(torch.int32) >> 28) & 8)
    return (nibbles[..., 0::2] | (nibbles[..., 1::2] << 4)).to(torch.uint8)


def quantized(
    x: Tensor, height: int, width: int, rule: Rule, cast: Callable[[Tensor], Tensor] = to_e4m3
) -> list[Tensor]:
    """It casts in the blocks' shape. After the reshape, torch.compile would give the cast a kernel of its own."""
    whole = padded(x, height, 1)
    blocks = whole.reshape(whole.shape[0] // height, height, whole.shape[1] // width, width)
    multipliers, scales = rule(blocks.abs().amax((1, 3), keepdim=True).float())
    return [cast(blocks * multipliers).reshape(whole.shape[0], -1)[: x.shape[0]], scales[:, 0, :, 0]]


def exact_rule(amax: Tensor) -> tuple[Tensor, Tensor]:
    multiplier = over(E4M3_MAX, amax)
    return multiplier, multiplier.reciprocal()


def power_of_two_rule(amax: Tensor) -> tuple[Tensor, Tensor]:
    multiplier = (over(E4M3_MAX, amax).view(torch.int32) & 0x7F800000).view(torch.float32)
    return multiplier, multiplier.reciprocal()


def mx_rule(largest: float) -> Rule:
    def round_up(amax: Tensor) -> tuple[Tensor, Tensor]:
        exponent = ((amax * (1 / largest)).view(torch.int32) + 0x7FFFFF) >> 23
        return ((254 - exponent) << 23).view(torch.float32), exponent.to(torch.uint8)

    return round_up


def fp8_current(x: Tensor) -> list[Tensor]:
    return quantized(x, x.shape[0], x.shape[1], exact_rule)


def fp8_per_row(x: Tensor) -> list[Tensor]:
    return quantized(x, 1, x.shape[1], exact_rule)


def fp8_1x128(x: Tensor) -> list[Tensor]:
    return quantized(x, 1, 128, power_of_two_rule)


def fp8_1x128_both_directions(x: Tensor) -> list[Tensor]:
    codes, scales = quantized(x, 128, 1, power_of_two_rule)
    return [*fp8_1x128(x), codes.t().contiguous(), scales.t()]


def fp8_128x128(x: Tensor) -> list[Tensor]:
    return quantized(x, 128, 128, power_of_two_rule)


def mxfp8(x: Tensor) -> list[Tensor]:
    return quantized(x, 1, 32, mx_rule(E4M3_MAX))


def mxfp8_both_directions(x: Tensor) -> list[Tensor]:
    codes, scales = quantized(x, 32, 1, mx_rule(E4M3_MAX))
    return [*mxfp8(x), codes, scales.t()]


def mxfp4(x: Tensor) -> list[Tensor]:
    return quantized(x, 1, 32, mx_rule(E2M1_MAX), to_e2m1)


def nvfp4(x: Tensor) -> list[Tensor]:
    """The tensor's amax comes last."""
    tensor_amax = x.abs().amax((0, 1), keepdim=True).float()
    tensor_multiplier = over(E4M3_MAX * E2M1_MAX, tensor_amax)

    def rule(amax: Tensor) -> tuple[Tensor, Tensor]:
        scale = to_e4m3(amax * (tensor_multiplier * (1 / E2M1_MAX)))
        return (scale.float() * tensor_multiplier.reciprocal()).reciprocal(), scale

    return [*quantized(x, 1, 16, rule, to_e2m1), tensor_amax]


def dequantized(codes: Tensor, scales: Tensor) -> Tensor:
    """In fp32, from whole FP8 blocks that are one row high."""
    return (codes.float().view(*scales.shape, -1) * scales[:, :, None]).reshape(codes.shape)


def transposed_layout(scales: Tensor) -> Tensor:
    return padded(scales, 4, 1).t().contiguous()


def padded_layout(scales: Tensor) -> Tensor:
    return padded(scales, 1, 4)


def swizzled_layout(scales: Tensor) -> Tensor:
    grid = padded(scales.view(torch.uint8), 128, 4)
    return grid.reshape(-1, 4, 32, grid.shape[1] // 4, 4).transpose(1, 3).contiguous()
