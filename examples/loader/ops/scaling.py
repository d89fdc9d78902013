"""The scaling modes and narrow formats by name, and the tensors that make up a quantized one."""

from typing import NamedTuple

from ..calls import Shape, Spec
from .checks import FLOAT32, FLOATS, Checks, either, floats

#: From a format's name to the dtype of its codes. A byte of e2m1 holds two values.
FP8 = {
    "e4m3": "float8_e4m3fn",
    "e5m2": "float8_e5m2",
    "e4m3_fnuz": "float8_e4m3fnuz",
    "e5m2_fnuz": "float8_e5m2fnuz",
}
FP4 = {"e2m1": "uint8"}


class Mode(NamedTuple):
    type: str
    elements: dict[str, str]
    scale_dtype: str
    #: Rows and columns of a block, where 0 stands for all.
    block: tuple[int, int]
    #: The float32 scalar that quantizing needs: "multiplier", "amax" or "" for none.
    state: str = ""
    #: Whether norms and activations can write it.
    fuses: bool = False


E8M0 = "float8_e8m0fnu"
MODES = {
    "delayed": Mode("delayed_scaled", FP8, "float32", (0, 0), "multiplier", fuses=True),
    "tensor": Mode("tensor_scaled", FP8, "float32", (0, 0), "amax"),
    "row": Mode("row_scaled", FP8, "float32", (1, 0), fuses=True),
    "block_1x128": Mode("block_scaled<1, 128>", FP8, "float32", (1, 128), fuses=True),
    "block_128x128": Mode("block_scaled<128, 128>", FP8, "float32", (128, 128)),
    "mx_1x32": Mode("mx_scaled<1, 32>", FP8 | FP4, E8M0, (1, 32), fuses=True),
    "mx_32x1": Mode("mx_scaled<32, 1>", FP8 | FP4, E8M0, (32, 1)),
    "mx_32x32": Mode("mx_scaled<32, 32>", FP8 | FP4, E8M0, (32, 32)),
    "nvfp4_1x16": Mode("nvfp4_scaled<1, 16>", FP4, FP8["e4m3"], (1, 16), "amax"),
    "nvfp4_16x16": Mode("nvfp4_scaled<16, 16>", FP4, FP8["e4m3"], (16, 16), "amax"),
}


def default_element(scaling: str, native_fp8: str) -> str:
    return "e2m1" if scaling.startswith("nvfp4") else native_fp8


def blocks(extent: int, size: int) -> int:
    return (extent + size - 1) // size


def scale_shape(check: Checks, scaling: str, shape: Shape) -> Shape:
    """The plain layout, with the axes that the sharding rules give it."""
    *leading, cols = shape
    height, width = MODES[scaling].block
    if width == 0:
        return tuple(leading) if height == 1 else ()
    if height == 1:
        return (*leading, blocks(cols, width))
    check.require(leading, f"{scaling} needs at least 2 axes")
    *outer, rows = leading
    check.require(
        not outer or rows % height == 0, f"with more than 2 axes, the last but one must be a multiple of {height}"
    )
    if width == 1:
        return (cols, *outer, blocks(rows, height))
    return (*outer, blocks(rows, height) if scaling == "block_128x128" else rows, blocks(cols, width))


class Format(NamedTuple):
    #: The element's type and the mode, as template arguments.
    arguments: str
    label: str
    codes: Spec
    scales: Spec


def format_of(check: Checks, shape: Shape, scaling: str, element: str) -> Format:
    mode = check.choice("scaling", scaling, MODES)
    dtype = check.choice(f"the element of {scaling}", element, mode.elements)
    codes = Spec((*shape[:-1], blocks(shape[-1], 2)) if element in FP4 else shape, dtype)
    scales = Spec(scale_shape(check, scaling, shape), mode.scale_dtype)
    return Format(f"glue::{element}, fusedops::{mode.type}", f"{scaling}-{element}", codes, scales)


class Result(NamedTuple):
    """An instance of `glue::result`."""

    type: str
    label: str
    #: The values or codes, the scales, and the amax that delayed scaling has seen.
    outputs: tuple[Spec, Spec | None, Spec | None]


def quantized_result(check: Checks, shape: Shape, state: Spec | None, scaling: str, element: str) -> Result:
    form = format_of(check, shape, scaling, element)
    needed = MODES[scaling].state
    check.require(
        (state is None) != bool(needed), f"{scaling} scaling takes {f'its {needed}' if needed else 'no state'}"
    )
    check.has(f"the {needed}", state, FLOAT32, ())
    amax = floats() if scaling == "delayed" else None
    return Result(f"glue::result<{form.arguments}>", form.label, (form.codes, form.scales, amax))


def fused_result(check: Checks, plain: Spec, multiplier: Spec | None, scaling: str, element: str) -> Result:
    """The output of a norm or an activation, which is `plain` if `scaling` is empty."""
    if not scaling:
        check.require(multiplier is None and not element, "a multiplier or an element needs a scaling mode")
        return Result(f"glue::result<{FLOATS[plain.dtype]}>", "", (plain, None, None))
    fusing = either(name for name, mode in MODES.items() if mode.fuses)
    check.require(check.choice("scaling", scaling, MODES).fuses, f"it fuses {fusing}; for {scaling}, call quantize")
    return quantized_result(check, plain.shape, multiplier, scaling, element)
