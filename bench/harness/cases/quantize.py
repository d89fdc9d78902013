"""Quantizing on its own, which must give the reference's bytes. Only fusedops lays its scales out for a GEMM."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from .. import formats
from ..case import Case, Contest, eager_and_compiled, poisoned, random, same_bytes
from ..library import Library

ROWS, COLS = 32768, 4096

Quantizer = Callable[[Tensor], list[Tensor]]
Layout = Callable[[Tensor], Tensor]


def exact_contest(
    entry: str, inputs: list[Tensor], function: Callable[..., list[Tensor]], expected: list[Tensor], library: Library
) -> Contest:
    outputs = [poisoned(want.numel() * want.element_size(), dtype=torch.uint8) for want in expected]
    ours = partial(library.call, entry, *inputs[0].shape, *inputs, *outputs)
    peers = eager_and_compiled(function, *inputs)
    return Contest(ours, peers, lambda: outputs, lambda: expected, [same_bytes] * len(outputs))


def quantize(function: Quantizer, layout: Layout | None, rows: int, cols: int, library: Library) -> Contest:
    x = random(rows, cols)
    expected = function(x)
    if layout is not None:
        expected[1::2] = map(layout, expected[1::2])
    return exact_contest(function.__name__, [x], function, expected, library)


def delayed(rows: int, cols: int, library: Library) -> Contest:
    def cast_transpose(x: Tensor, multiplier: Tensor) -> list[Tensor]:
        codes = formats.to_e4m3(x * multiplier)
        return [codes, codes.t().contiguous(), multiplier.reciprocal(), x.abs().amax().float()]

    # With this multiplier a few values saturate, as they do when a tensor outgrows its history.
    inputs = [random(rows, cols), torch.full((1,), 93.7, device="cuda")]
    contest = exact_contest("fp8_delayed_cast_transpose", inputs, cast_transpose, cast_transpose(*inputs), library)
    contest.outputs()[-1].zero_()  # the amax is only raised
    return contest


def dequantize(rows: int, cols: int, library: Library) -> Contest:
    def to_bf16(codes: Tensor, scales: Tensor) -> list[Tensor]:
        return [formats.dequantized(codes, scales).bfloat16()]

    codes, scales = formats.fp8_1x128(random(rows, cols))
    inputs = [codes, formats.transposed_layout(scales)]
    contest = exact_contest("dequantize_1x128", inputs, to_bf16, to_bf16(codes, scales), library)
    contest.peers = eager_and_compiled(to_bf16, codes, scales)
    return contest


def transpose(rows: int, cols: int, library: Library) -> Contest:
    def copy(x: Tensor) -> list[Tensor]:
        return [x.t().contiguous()]

    x = random(rows, cols)
    return exact_contest("transpose", [x], copy, copy(x), library)


def case(name: str, bytes_per_element: float, make: Callable[[int, int, Library], Contest], rows: int = ROWS) -> Case:
    return Case(f"{name}/{rows}x{COLS}", round(bytes_per_element * rows * COLS), partial(make, rows, COLS))


def quantize_case(function: Quantizer, layout: Layout | None, bytes_per_element: float, rows: int = ROWS) -> Case:
    return case(function.__name__, bytes_per_element, partial(quantize, function, layout), rows)


# Scales are not counted. The modes that need the whole tensor's amax first must read it twice.
CASES = [
    case("fp8_delayed_cast_transpose", 4, delayed),
    quantize_case(formats.fp8_current, None, 5),
    quantize_case(formats.fp8_per_row, None, 3),
    quantize_case(formats.fp8_1x128, formats.transposed_layout, 3),
    quantize_case(formats.fp8_1x128_both_directions, formats.transposed_layout, 4),
    quantize_case(formats.fp8_1x128_both_directions, formats.transposed_layout, 4, rows=32761),
    quantize_case(formats.fp8_128x128, formats.padded_layout, 3),
    quantize_case(formats.mxfp8, formats.swizzled_layout, 3),
    quantize_case(formats.mxfp8_both_directions, formats.swizzled_layout, 4),
    quantize_case(formats.mxfp4, formats.swizzled_layout, 2.5),
    quantize_case(formats.nvfp4, formats.swizzled_layout, 4.5),
    case("dequantize_1x128", 3, dequantize),
    case("transpose", 4, transpose),
]
