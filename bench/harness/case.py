"""What a benchmark case is, and helpers for writing one."""

import importlib
import importlib.util
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from .library import Library

Call = Callable[[], Any]
#: Takes a result and what it should be. Says what is wrong with it, or returns "".
Comparison = Callable[[torch.Tensor, torch.Tensor], str]

HAS_LIGER = importlib.util.find_spec("liger_kernel") is not None


@dataclass
class Contest:
    """Implementations of one computation on the same tensors."""

    ours: Call
    peers: dict[str, Call]
    #: The results of one call of `ours`, and what they should be.
    outputs: Callable[[], Sequence[torch.Tensor]]
    expected: Callable[[], Sequence[torch.Tensor]]
    #: One for each output. Without them, each must be `within_rounding`.
    comparisons: Sequence[Comparison] = ()
    #: The peers that wait for the GPU, and so cannot be captured in a graph.
    uncaptured: Sequence[str] = ()


@dataclass
class Case:
    name: str
    #: The least that any implementation must read and write.
    bytes: int
    make: Callable[[Library], Contest]
    #: Of a matrix product. It is timed under sustained load, and none of its peers needs compiling.
    flops: int = 0

    def row(self, impl: str, microseconds: float) -> dict[str, str]:
        return {
            "case": self.name,
            "impl": impl,
            "microseconds": f"{microseconds:.2f}",
            "tb_per_s": f"{self.bytes / microseconds / 1e6:.3f}",
            "tflop_per_s": f"{self.flops / microseconds / 1e6:.1f}" if self.flops else "",
        }


def random(*shape: int, dtype: torch.dtype = torch.bfloat16) -> torch.Tensor:
    return torch.randn(*shape, dtype=dtype, device="cuda")


def poisoned(*shape: int, dtype: torch.dtype = torch.bfloat16) -> torch.Tensor:
    """All bits are set, which is NaN in every floating-point type."""
    result = torch.empty(shape, dtype=dtype, device="cuda")
    bytes_of(result).fill_(0xFF)
    return result


def bytes_of(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.contiguous().view(-1).view(torch.uint8)


def compiled(function: Callable[..., Any], *arguments: object) -> Call:
    """Specialized to these shapes, as in a training run."""
    optimized = torch.compile(function, dynamic=False, fullgraph=True)
    return lambda: optimized(*arguments)


def eager_and_compiled(function: Callable[..., Any], *arguments: object) -> dict[str, Call]:
    return {"PyTorch": lambda: function(*arguments), "torch.compile": compiled(function, *arguments)}


def loss_and_gradient(function: Callable[..., Any], logits: torch.Tensor, *others: object) -> list[torch.Tensor]:
    leaf = logits.detach().requires_grad_()
    loss = function(leaf, *others)
    return [loss.detach(), *torch.autograd.grad(loss, leaf)]


def liger(module: str, make: Callable[[Any], Call]) -> dict[str, Call]:
    """A peer from `liger_kernel.ops`, where that is installed."""
    return {"Liger": make(importlib.import_module(f"liger_kernel.ops.{module}"))} if HAS_LIGER else {}


def within_rounding(got: torch.Tensor, want: torch.Tensor) -> str:
    distance = (got.to(want.dtype).view_as(want) - want).norm()
    error = float(distance / want.norm()) if distance != 0 else 0.0
    limit = 2**-8 if got.dtype == torch.bfloat16 else 1e-5
    return "" if error <= limit else f"has the relative error {error:.3g}, the limit is {limit:.3g}"


def same_bytes(got: torch.Tensor, want: torch.Tensor) -> str:
    got, want = bytes_of(got), bytes_of(want)
    wrong = (got != want).nonzero()
    if len(wrong) == 0:
        return ""
    first = int(wrong[0])
    return f"has {len(wrong)} wrong bytes of {len(want)}; byte {first} is {int(got[first])}, not {int(want[first])}"


def check(contest: Contest) -> None:
    """Raises unless our results agree with the reference."""
    expected = contest.expected()
    contest.ours()
    comparisons = contest.comparisons or [within_rounding] * len(expected)
    for index, (compare, got, want) in enumerate(zip(comparisons, contest.outputs(), expected, strict=True)):
        if complaint := compare(got, want):
            raise RuntimeError(f"output {index} {complaint}")
