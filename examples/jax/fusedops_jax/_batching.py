"""The ways in which a kernel can run all examples of a vmap."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp

from ._kernel import Arguments, Outputs, Run


@dataclass(frozen=True)
class Batch:
    run: Run
    #: The tensors that are `batched` have the examples along a first axis, as all results must.
    arguments: Arguments
    batched: frozenset[str]
    size: int

    def example_shape(self, name: str) -> tuple[int, ...]:
        return self.arguments[name].shape[name in self.batched :]

    def full(self, name: str) -> Any:
        """The tensor with an axis of examples, even if they all share it."""
        tensor = self.arguments[name]
        return (
            tensor if tensor is None or name in self.batched else jnp.broadcast_to(tensor, (self.size, *tensor.shape))
        )

    def only_in(self, *names: str) -> bool:
        return self.batched <= set(names)

    def looped(self) -> Outputs:
        examples = {name: self.arguments[name] for name in self.batched}
        return jax.lax.map(lambda example: self.run(self.arguments | example), examples)

    def stacked(self, *names: str, **options: Any) -> Outputs:
        """One call, if only these tensors are batched. They and all outputs may have any leading axes."""
        if not self.only_in(*names):
            return self.looped()
        return self.run(self.arguments | {name: self.full(name) for name in names} | options)

    def merged(self, *names: str) -> Outputs:
        """One call, if only these tensors are batched. They and all outputs start with the op's own batch axis."""
        given = {name: self.full(name) for name in names if self.arguments.get(name) is not None}
        leading = {each.shape[1:2] for each in given.values()}
        if not self.only_in(*names) or len(leading) != 1:
            return self.looped()
        ((samples,),) = leading
        joined = {name: each.reshape(self.size * samples, *each.shape[2:]) for name, each in given.items()}
        outputs = self.run(self.arguments | joined)
        return jax.tree.map(lambda each: each.reshape(self.size, samples, *each.shape[1:]), outputs)


def stacking(*names: str) -> Callable[[Batch], Outputs]:
    return lambda batch: batch.stacked(*names)


def column_sums(batched: jax.Array) -> jax.Array:
    """For each example, down all its rows."""
    return batched.sum(tuple(range(1, batched.ndim - 1)), dtype=jnp.float32)
