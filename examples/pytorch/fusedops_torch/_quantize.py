"""Quantized tensors, with straight-through gradients."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from ._kernels import name_of, target_of
from ._loader.calls import Shape
from ._loader.ops.scaling import FP4, MODES, default_element
from ._loader.targets import native_e4m3
from ._operators import Context, Gradient, define

MODES_WITH_AMAX = tuple(name for name, mode in MODES.items() if mode.state == "amax")


class Quantized(NamedTuple):
    codes: Tensor
    #: The multipliers that dequantize.
    scales: Tensor
    #: The largest magnitude before quantizing, in delayed, tensor and NVFP4 scaling.
    amax: Tensor | None
    scaling: str
    element: str
    #: One zero, expanded to the shape of the unquantized value and with its dtype. That value's gradient goes here.
    stand_in: Tensor


def native_element(device: torch.device) -> str:
    return native_e4m3(target_of(device))


# What torch.compiler.assume_constant_result does, without its import of the compiler.
vars(native_element)["_dynamo_marked_constant"] = True


def format_for(x: Tensor, scaling: str | None, element: str | None) -> tuple[str, str]:
    """The operators' `scaling` and `element`, which are empty for a plain output."""
    if scaling and not element:
        element = default_element(scaling, native_element(x.device))
    return scaling or "", element or ""


def result_of(outputs: tuple[Any, ...], scaling: str, element: str) -> Any:
    """The first output of an operator that can quantize it."""
    return Quantized(outputs[0], outputs[1], outputs[2], scaling, element, outputs[-1]) if scaling else outputs[0]


def shape_of_first(x: Tensor, *_: Any) -> Shape:
    return x.shape


amax_op = define("amax")
quantize_op = define("quantize", 3, Gradient(lambda inputs, outputs: (), lambda ctx, dy: (dy,)), shape_of_first)
dequantize_op = define("dequantize")


class Dequantize(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Context, stand_in: Tensor, codes: Tensor, scales: Tensor, *rest: Any) -> Tensor:
        return dequantize_op(codes, scales, *rest)

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> tuple[Tensor | None, ...]:
        return dy, None, None, None, None, None, None, None


def quantize(x: Tensor, scaling: str, element: str | None = None, *, multiplier: Tensor | None = None) -> Quantized:
    """Quantizes in blocks of the last two axes. Delayed scaling takes its `multiplier`, a float32 scalar."""
    scaling, element = format_for(x, scaling, element)
    if multiplier is not None and scaling != "delayed":
        raise ValueError("fusedops: quantize: only delayed scaling takes a multiplier")
    amax = amax_op(x.detach()) if scaling in MODES_WITH_AMAX else None
    codes, scales, seen, stand_in = quantize_op(x, multiplier if amax is None else amax, scaling, element)
    return Quantized(codes, scales, seen if amax is None else amax, scaling, element, stand_in)


def dequantize(q: Quantized, dtype: torch.dtype | None = None) -> Tensor:
    """By default into the dtype that `q` was quantized from."""
    amax = q.amax if q.scaling.startswith("nvfp4") else None
    odd = q.element in FP4 and bool(q.stand_in.shape[-1] % 2 == 1)
    return Dequantize.apply(
        q.stand_in, q.codes, q.scales, amax, q.scaling, q.element, odd, name_of(dtype or q.stand_in.dtype)
    )
