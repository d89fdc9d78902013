"""What a benchmark case is, and helpers for writing one."""

import importlib
import importlib.util
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from .library import Library

Call = Callable[[], Any]

HAS_LIGER = importlib.util.find_spec("liger_kernel") is not None


@dataclass
class Contest:
    """Implementations of one computation on the same tensors."""

    ours: Call
    peers: dict[str, Call]
    #: The results of one call of `ours`, and what they should be.
    outputs: Callable[[], Sequence[torch.Tensor]]
    expected: Callable[[], Sequence[torch.Tensor]]


@dataclass
class Case:
    name: str
    #: The least that any implementation must read and write.
    bytes: int
    make: Callable[[Library], Contest]


def random(*shape: int, dtype: torch.dtype = torch.bfloat16) -> torch.Tensor:
    return torch.randn(*shape, dtype=dtype, device="cuda")


def poisoned(*shape: int, dtype: torch.dtype = torch.bfloat16) -> torch.Tensor:
    return torch.full(shape, float("nan"), dtype=dtype, device="cuda")


def compiled(function: Callable[..., Any], *arguments: object) -> Call:
    """Specialized to these shapes, as in a training run."""
    optimized = torch.compile(function, dynamic=False, fullgraph=True)
    return lambda: optimized(*arguments)


def liger(module: str, make: Callable[[Any], Call]) -> dict[str, Call]:
    """A peer from `liger_kernel.ops`, where that is installed."""
    return {"Liger": make(importlib.import_module(f"liger_kernel.ops.{module}"))} if HAS_LIGER else {}


def check(name: str, contest: Contest) -> None:
    """Raises unless our result is within rounding of the reference."""
    expected = contest.expected()
    contest.ours()
    for index, (got, want) in enumerate(zip(contest.outputs(), expected, strict=True)):
        error = float((got.to(want.dtype).view_as(want) - want).norm() / want.norm())
        limit = 2**-8 if got.dtype == torch.bfloat16 else 1e-5
        if not error <= limit:
            raise RuntimeError(f"{name}: output {index} has the relative error {error:.3g}, the limit is {limit:.3g}")
