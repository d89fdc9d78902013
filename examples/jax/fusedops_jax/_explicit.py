"""On a mesh with explicit axes, a result's type must say how it is sharded. The rule says, and Shardy does the rest."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax
from jax.sharding import PartitionSpec

from ._kernel import Form, present
from ._splitting import Placement, Splitting, rule_for

Function = Callable[..., list[jax.Array]]


def explicit_mesh(types: Iterable[Any]) -> Any:
    """The mesh that these are on, if it has explicit axes. Otherwise None."""
    return next((each.sharding.mesh for each in types if each.sharding.mesh.explicit_axes), None)


def _placement_of(kind: Any) -> Placement:
    return [each if isinstance(each, tuple) else () if each is None else (each,) for each in kind.sharding.spec]


def result_specs(form: Form, types: Sequence[Any]) -> list[PartitionSpec]:
    offered = [_placement_of(each) for each in types]
    if any(map(any, offered)) and (rule := rule_for(form, types)):
        return Splitting(rule, explicit_mesh(types).shape, offered).specs(rule.outputs)
    return [PartitionSpec() for _ in present(form.describe(types).outputs)]


def automatic(function: Function, mesh: Any, specs: list[PartitionSpec]) -> Function:
    """`function` sees automatic axes, and its results get these specs."""

    def on_mesh(*operands: jax.Array) -> list[jax.Array]:
        with jax.sharding.use_abstract_mesh(mesh):
            return jax.sharding.auto_axes(function, axes=mesh.explicit_axes, out_sharding=specs)(*operands)

    return on_mesh


def for_examples(
    function: Function, form: Form, operands: Sequence[jax.Array], is_batched: Sequence[bool]
) -> list[jax.Array]:
    """Runs a rule for vmap, whose reshapes and loops explicit axes would refuse. The examples come first."""
    types = [jax.typeof(each) for each in operands]
    if (mesh := explicit_mesh(types)) is None:
        return function(*operands)

    def example_of(kind: Any) -> Any:
        return kind.update(shape=kind.shape[1:], sharding=kind.sharding.update(spec=tuple(kind.sharding.spec)[1:]))

    across = next(filter(None, (each.sharding.spec[0] for each in itertools.compress(types, is_batched))), None)
    examples = [example_of(kind) if batched else kind for kind, batched in zip(types, is_batched, strict=True)]
    return automatic(function, mesh, [PartitionSpec(across, *each) for each in result_specs(form, examples)])(*operands)
