"""The checks that fusedops cannot make, because it sees neither dtypes as values nor the axes that make the rows."""

from collections.abc import Iterable, Mapping
from typing import TypeVar

from ..calls import Shape, Spec

# From a dtype's name to its C++ type.
HALVES = {"bfloat16": "glue::bf16", "float16": "glue::f16"}
FLOATS = {**HALVES, "float32": "float"}
FLOAT32 = {"float32": "float"}
INT32 = {"int32": "glue::int32_t"}
INDICES = {**INT32, "int64": "glue::int64_t"}

Value = TypeVar("Value")


def either(names: Iterable[str]) -> str:
    *others, last = names
    return f"{', '.join(others)} or {last}" if others else last


def flag(value: object) -> str:
    return "true" if value else "false"


def floats(*shape: int) -> Spec:
    return Spec(shape, "float32")


class Checks:
    """Its errors name the op. A tensor that is None passes."""

    def __init__(self, op: str) -> None:
        self.op = op

    def require(self, condition: object, problem: str) -> None:
        if not condition:
            raise ValueError(f"fusedops: {self.op}: {problem}")

    def choice(self, name: str, value: str, choices: Mapping[str, Value]) -> Value:
        self.require(value in choices, f"{name} is {value!r}, it must be {either(map(repr, choices))}")
        return choices[value]

    def type_of(self, name: str, tensor: Spec, dtypes: Mapping[str, str] = FLOATS, rank: int | None = None) -> str:
        """The C++ type of a tensor that has `rank` axes, or by default at least one."""
        self.has(name, tensor, dtypes)
        axes = len(tensor.shape)
        wanted = "at least 1" if rank is None else rank
        self.require(axes >= 1 if rank is None else axes == rank, f"{name} has {axes} axes, it must have {wanted}")
        return dtypes[tensor.dtype]

    def has(self, name: str, tensor: Spec | None, dtypes: Iterable[str], shape: Shape | None = None) -> None:
        if tensor is None:
            return
        if tensor.dtype not in dtypes:
            raise TypeError(f"fusedops: {self.op}: {name} is {tensor.dtype}, it must be {either(dtypes)}")
        if shape is not None and tensor.shape != shape:
            self.require(False, f"{name} has the shape {tensor.shape}, it must have {shape}")

    def starts(self, name: str, tensor: Spec | None) -> None:
        """Those of packed sequences. fusedops would take an empty vector as left out."""
        if tensor is not None:
            self.type_of(name, tensor, INT32, rank=1)
            self.require(tensor.shape[0] > 0, f"{name} is empty, it must have one entry more than there are sequences")

    def like(self, name: str, tensor: Spec | None, model: Spec) -> None:
        self.has(name, tensor, [model.dtype], model.shape)
