"""Norms and activations that write FP8. Their fp32 results are not exactly PyTorch's, so a few codes differ."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor

from .. import formats
from ..case import Case, Contest, eager_and_compiled, poisoned, random, within_rounding
from ..library import Library
from .activation import swiglu, swiglu_backward
from .norm import add_rms_norm, rms_norm


def mostly_equal(got: Tensor, want: Tensor) -> str:
    share = 1 - int(torch.isclose(got, want, rtol=1e-5, atol=0).count_nonzero()) / want.numel()
    return "" if share <= 2e-3 else f"differs in {share:.2%} of its elements"


def within_a_step(got: Tensor, want: Tensor) -> str:
    """For values that were e4m3. The absolute term covers the step between subnormal codes."""
    is_near = torch.allclose(got, want, rtol=0.13, atol=2**-15 * float(want.abs().max()))
    return mostly_equal(got, want) if is_near else "has an element that is more than one code away"


def contest(
    ours: Callable[..., None],
    inputs: list[Tensor],
    function: Callable[..., list[Tensor]],
    reference: Callable[..., list[Tensor]] | None = None,
) -> Contest:
    """`function` returns codes, scales and then any other outputs. `reference` replaces it on fp32 inputs."""
    codes, scales, *others = (poisoned(*output.shape, dtype=output.dtype) for output in function(*inputs))
    scales = scales.view(scales.shape[::-1]).t()  # the transposed layout

    def decoded(outputs: Sequence[Tensor]) -> list[Tensor]:
        return [formats.dequantized(outputs[0], outputs[1]), *outputs[1:]]

    return Contest(
        partial(ours, *inputs, codes, scales, *others),
        eager_and_compiled(function, *inputs),
        lambda: decoded([codes, scales, *others]),
        lambda: decoded((reference or function)(*(tensor.float() for tensor in inputs))),
        [within_a_step, mostly_equal, *[within_rounding] * len(others)],
    )


def add_norm(rows: int, cols: int, library: Library) -> Contest:
    def function(x: Tensor, residual: Tensor, w: Tensor) -> list[Tensor]:
        total, y, rstd = add_rms_norm(x, residual, w)
        return [*formats.fp8_1x128(y), total, rstd]

    def reference(x: Tensor, residual: Tensor, w: Tensor) -> list[Tensor]:
        total = (x + residual).bfloat16().float()  # the sum is normalized as rounded
        return function(total, torch.zeros_like(total), w)

    inputs = [random(rows, cols), random(rows, cols), random(cols)]
    return contest(partial(library.call, "add_rms_norm_fp8_1x128", rows, cols), inputs, function, reference)


def norm(rows: int, cols: int, library: Library) -> Contest:
    def function(x: Tensor, w: Tensor) -> list[Tensor]:
        y, rstd = rms_norm(x, w)
        return [*formats.fp8_per_row(y), rstd]

    inputs = [random(rows, cols), random(cols)]
    return contest(partial(library.call, "rms_norm_fp8_per_row", rows, cols), inputs, function)


def gated(rows: int, cols: int, library: Library) -> Contest:
    def function(gate: Tensor, up: Tensor) -> list[Tensor]:
        return formats.fp8_1x128(swiglu(gate, up)[0])

    inputs = [random(rows, cols), random(rows, cols)]
    return contest(partial(library.call, "swiglu_fp8_1x128", rows, cols), inputs, function)


def packed_backward(rows: int, cols: int, library: Library) -> Contest:
    def function(dy: Tensor, x: Tensor) -> list[Tensor]:
        # Joining the gradients before they are quantized would write them in bf16.
        halves = [formats.fp8_1x128(gradient) for gradient in swiglu_backward(dy, *x.chunk(2, dim=1))]
        return [torch.cat([half[i] for half in halves], dim=1) for i in range(2)]

    inputs = [random(rows, cols), random(rows, 2 * cols)]
    return contest(partial(library.call, "swiglu_backward_fp8_1x128", rows, cols), inputs, function)


CASES = [
    Case(f"{name}/{rows}x{cols}", bytes_per_element * rows * cols, partial(make, rows, cols))
    for name, make, bytes_per_element, rows, cols in [
        ("add_rms_norm_fp8_1x128", add_norm, 7, 32768, 4096),
        ("rms_norm_fp8_per_row", norm, 3, 32768, 4096),
        ("swiglu_fp8_1x128", gated, 5, 16384, 14336),
        ("swiglu_bwd_fp8_1x128", packed_backward, 8, 16384, 14336),
    ]
]
