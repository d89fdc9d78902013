"""What JAX must know of one of the loader's ops, beyond its description."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import jax

from ._loader import ops
from ._loader.calls import OPS, Call, Spec

if TYPE_CHECKING:
    from ._batching import Batch
    from ._rules import Recipe

del ops  # importing it has filled OPS

#: An op's tensors and options by name. A tensor that is left out is None.
Arguments = dict[str, Any]
#: As the op's description lists them, with None for those that it leaves out.
Outputs = Sequence[Any]
Run = Callable[[Arguments], Outputs]


class Shard(NamedTuple):
    """One device's place along an axis that its rule splits only `with_offset`."""

    axis: str
    index: jax.Array
    total: int
    length: int


@dataclass(frozen=True, eq=False)
class Kernel:
    op: str
    #: How it runs under vmap. By default, once for each example.
    vmap: Callable[[Batch], Outputs] | None = None
    #: Which sharding rule it has. By default none, so that each device runs all of it.
    rule: Callable[[Arguments], Recipe] | None = None
    #: Runs it so that it knows where its shard begins.
    at_offset: Callable[[Run, Arguments, Shard], Outputs] | None = None


@dataclass(frozen=True)
class Form:
    """All of a call but its arrays."""

    kernel: Kernel
    #: The names of the tensors that are given, in the op's order.
    given: tuple[str, ...]
    options: tuple[tuple[str, Any], ...]

    @staticmethod
    def of(kernel: Kernel, arguments: Arguments) -> Form:
        op = OPS[kernel.op]
        given = tuple(name for name in op.forms if arguments.get(name) is not None)
        options = []
        for name, kind in op.options.items():
            if isinstance(arguments[name], jax.core.Tracer):
                raise TypeError(f"fusedops: {op.name}: {name} is traced, it must be a Python {kind.__name__}")
            options.append((name, kind(arguments[name])))
        return Form(kernel, given, tuple(options))

    def arguments(self, operands: Iterable[Any]) -> Arguments:
        tensors = dict.fromkeys(OPS[self.kernel.op].forms) | dict(zip(self.given, operands, strict=True))
        return tensors | dict(self.options)

    def describe(self, operands: Iterable[Any]) -> Call:
        specs = (Spec(tuple(each.shape), each.dtype.name) for each in operands)
        return OPS[self.kernel.op].describe(**self.arguments(specs))

    def __repr__(self) -> str:
        options = (f"{name}={value!r}" for name, value in self.options)
        return f"{self.kernel.op}({', '.join([*self.given, *options])})"


def present(outputs: Iterable[Any]) -> list[Any]:
    return [each for each in outputs if each is not None]
