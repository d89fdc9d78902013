"""Quantizing. A mode with an amax for the whole tensor takes two calls, so that ranks can reduce it in between."""

from ..calls import Call, Dense, Rows, Spec, exported, op
from .checks import FLOAT32, FLOATS, Checks, floats
from .scaling import format_of, quantized_result


@op
def amax(x: Rows) -> Call:
    return Call(exported("quantize", f"amax<{Checks('amax').type_of('x', x)}>", "amax", x.dtype), (floats(),))


@op
def quantize(x: Rows, state: Dense | None, *, scaling: str, element: str) -> Call:
    """-> codes, scales, and for delayed scaling the amax. `state` is the multiplier or the amax that the mode takes."""
    check = Checks("quantize")
    kind = check.type_of("x", x)
    y = quantized_result(check, x.shape, state, scaling, element)
    return Call(exported("quantize", f"quantize<{kind}, {y.type}>", "quantize", x.dtype, y.label), y.outputs)


@op
def quantize_both(x: Rows, *, scaling: str, element: str) -> Call:
    """-> the codes and scales of a matrix, and then those of its transpose."""
    check = Checks("quantize_both")
    kind = check.type_of("x", x, rank=2)
    check.require(scaling in ("block_1x128", "block_128x128"), f"it takes no {scaling} scaling")
    form, turned = (format_of(check, shape, scaling, element) for shape in (x.shape, x.shape[::-1]))
    unit = exported("quantize", f"quantize_both<{kind}, {form.arguments}>", "quantize_both", x.dtype, form.label)
    return Call(unit, (form.codes, form.scales, turned.codes, turned.scales))


@op
def dequantize(
    codes: Rows, scales: Dense, amax: Dense | None, *, scaling: str, element: str, odd: bool, dtype: str
) -> Call:
    """Only NVFP4 takes `amax`. `odd` says that the last byte of each row of FP4 holds a single value."""
    check = Checks("dequantize")
    kind = check.choice("dtype", dtype, FLOATS)
    check.require(codes.shape, "codes has 0 axes, it must have at least 1")
    cols = 2 * codes.shape[-1] - int(odd) if codes.dtype == "uint8" else codes.shape[-1]
    y = Spec((*codes.shape[:-1], cols), dtype)
    form = format_of(check, y.shape, scaling, element)
    check.like("codes", codes, form.codes)
    check.like("scales", scales, form.scales)
    check.require((amax is not None) == scaling.startswith("nvfp4"), "NVFP4 takes an amax, and no other mode does")
    check.has("amax", amax, FLOAT32, ())
    return Call(exported("quantize", f"dequantize<{form.arguments}, {kind}>", "dequantize", dtype, form.label), (y,))
