"""How an op is described without a framework, and how that description runs.

An op is a function from its tensors' shapes and dtypes, and its options, to a `Call`. So one function checks the
arguments, gives the frameworks' tracers the outputs' shapes, and says what to compile.
"""

import ctypes
import inspect
import math
import struct
import typing
from collections.abc import Callable, Sequence
from typing import Annotated, Any, NamedTuple, ParamSpec

from .units import Unit, load

Shape = tuple[int, ...]
#: Four extents, and the strides of the first three.
Layout = tuple[int, ...]


class Spec(NamedTuple):
    shape: Shape
    #: As both PyTorch and NumPy spell it, such as "bfloat16".
    dtype: str


# An input's annotation says which strides its kernel takes. Outputs are contiguous.
Dense = Annotated[Spec, "dense"]
#: Its leading axes merge into rows, which may have any stride.
Rows = Annotated[Spec, "rows"]
#: Four axes, of which only the last must be contiguous.
Heads = Annotated[Spec, "heads"]


class Call(NamedTuple):
    """The struct that `unit` exports has a `tensor` for each input and output, and then a double for each number."""

    unit: Unit
    #: None for an output that this form of the op leaves out.
    outputs: tuple[Spec | None, ...]
    numbers: tuple[float, ...] = ()


class Op(NamedTuple):
    name: str
    describe: Callable[..., Call]
    #: For each input in order: "dense", "rows" or "heads".
    forms: dict[str, str]
    optional: frozenset[str]
    #: The keyword arguments, which are `bool`, `int`, `float` or `str`.
    options: dict[str, type]


OPS: dict[str, Op] = {}
Parameters = ParamSpec("Parameters")


def op(describe: Callable[Parameters, Call]) -> Callable[Parameters, Call]:
    forms, optional, options = {}, set(), {}
    for name, parameter in inspect.signature(describe).parameters.items():
        kind = parameter.annotation
        if parameter.kind == parameter.KEYWORD_ONLY:
            options[name] = kind
            continue
        if typing.get_origin(kind) is not Annotated:
            optional.add(name)
            kind = typing.get_args(kind)[0]
        forms[name] = typing.get_args(kind)[1]
    OPS[describe.__name__] = Op(describe.__name__, describe, forms, frozenset(optional), options)
    return describe


def exported(header: str, instance: str, *label: str) -> Unit:
    """`instance` is one of the structs in `header`, with its template arguments. Empty parts of `label` drop out."""
    source = f'#include "{header}.hpp"\nusing call = glue::{instance};\n#include "export.hpp"\n'
    return Unit("-".join(filter(None, label)), source)


def dense_layout(shape: Shape) -> Layout:
    a, b, c, d = (math.prod(shape[:-3]), *(1, 1, 1, *shape)[-3:])
    return (a, b, c, d, b * c * d, c * d, d)


def layout_of(form: str, shape: Shape, strides: Shape) -> Layout | None:
    """None if the kernel cannot take these strides, and needs a contiguous copy."""
    if math.prod(shape) <= 1:
        return dense_layout(shape)
    if shape[-1] > 1 and strides[-1] != 1:
        return None
    if form == "heads":
        # An axis of length 1 may have any stride, and an odd one would keep a call off the aligned kernels.
        even = list(strides)
        for axis in (2, 1, 0):
            if shape[axis] == 1:
                even[axis] = shape[axis + 1] * even[axis + 1]
        return (*shape, *even[:3])
    leading = [(size, stride) for size, stride in zip(shape[:-1], strides, strict=False) if size > 1]
    row_stride = leading[-1][1] if leading else shape[-1]
    rows = 1
    for size, stride in reversed(leading):
        if stride != rows * row_stride:
            return None
        rows *= size
    if row_stride == shape[-1]:
        return dense_layout(shape)
    return (1, 1, rows, shape[-1], 0, 0, row_stride) if form == "rows" else None


class Launch:
    """A call that is ready for any tensors of these layouts. Making one may compile. glue/plan.hpp has the bytes.

    `device` is the GPU whose workspace to find, where that is not the current one. It becomes the current one.
    """

    def __init__(self, call: Call, target: str, inputs: Sequence[Layout | None], device: int = -1) -> None:
        self.library = load(call.unit, target)
        layouts = [*inputs, *(output and dense_layout(output.shape) for output in call.outputs)]
        words = [word for layout in layouts for word in ((1, *layout) if layout else (0,) * 8)]
        body = struct.pack(f"{len(words)}q{len(call.numbers)}d", *words, *call.numbers)

        query = self.function("fusedops_workspace_bytes", ctypes.c_char_p, ctypes.c_int, ctypes.c_void_p)
        needed = ctypes.c_size_t()
        check(query(struct.pack("3q", len(layouts), len(body), 0) + body, device, ctypes.byref(needed)))
        self.workspace_bytes = needed.value
        self.plan = struct.pack("3q", len(layouts), len(body), self.workspace_bytes) + body
        self.run = self.function("fusedops_run", ctypes.c_char_p, ctypes.c_char_p, ctypes.c_void_p)
        self.pack_addresses = struct.Struct(f"{sum(map(bool, layouts)) + 1}P").pack

    def function(self, name: str, *parameters: Any) -> Any:
        return ctypes.CFUNCTYPE(ctypes.c_char_p, *parameters)((name, self.library))

    def __call__(self, addresses: Sequence[int], stream: int) -> None:
        """The addresses are those of the inputs and outputs that are not None, and then that of the workspace."""
        check(self.run(self.plan, self.pack_addresses(*addresses), stream))


def check(problem: bytes | None) -> None:
    if problem is not None:
        raise RuntimeError(f"fusedops: {problem.decode()}")
