"""Lets Shardy partition a call."""

from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jax.experimental.custom_partitioning import custom_partitioning
from jax.sharding import AbstractMesh, Mesh, NamedSharding

from ._kernel import Form, Run, present
from ._rules import Rule
from ._splitting import Placement, Splitting


def _prime_factors(number: int) -> Iterator[int]:
    for factor in range(2, number + 1):
        while number % factor == 0:
            number //= factor
            yield factor


def _finest(mesh: Mesh) -> Mesh:
    """Shardy may split a dimension by a part of an axis: 2 heads of keys, say, by an axis of 4 devices."""
    sizes = [factor for size in mesh.axis_sizes for factor in _prime_factors(size)]
    return Mesh(mesh.devices.reshape(sizes), tuple(f"part_{place}" for place in range(len(sizes))))


def _placement_on(mesh: Mesh, sharding: Any, rank: int) -> Placement:
    """Found from where the first device's neighbour along each axis begins. If that misleads, XLA only reshards."""
    ranges = sharding.devices_indices_map((mesh.size,) * rank)
    neighbours = (mesh.devices[tuple(step)] for step in np.eye(len(mesh.axis_names), dtype=int))
    begins = {
        name: [each.start or 0 for each in ranges[at]] for name, at in zip(mesh.axis_names, neighbours, strict=True)
    }
    by_distance = (sorted((-own[dimension], name) for name, own in begins.items()) for dimension in range(rank))
    return [[name for distance, name in axes if distance] for axes in by_distance]


def through_shardy(run: Run, form: Form, rule: Rule, *operands: jax.Array) -> list[jax.Array]:
    """Shardy's text has the tensors in the rule's order, which is not the call's."""

    def for_rule(values: Sequence[Any], tensors: Sequence[Any]) -> tuple[Any, ...]:
        return tuple(values[tensor.place] for tensor in tensors)

    def for_call(values: Sequence[Any], tensors: Sequence[Any]) -> list[Any]:
        by_place = {tensor.place: value for tensor, value in zip(tensors, values, strict=True)}
        return [by_place[place] for place in range(len(tensors))]

    @custom_partitioning
    def whole(*inputs: jax.Array) -> tuple[jax.Array, ...]:
        return for_rule(present(run(form.arguments(for_call(inputs, rule.inputs)))), rule.outputs)

    def partition(mesh: Mesh, inputs: Sequence[Any], _outputs: Sequence[Any]) -> tuple[Any, ...]:
        mesh = _finest(mesh)
        offered = [_placement_on(mesh, each.sharding, each.ndim) for each in for_call(inputs, rule.inputs)]
        splitting = Splitting(rule, mesh.shape, offered)

        def shard(*parts: jax.Array) -> tuple[jax.Array, ...]:
            # The caller's mesh is still set. If it is explicit, it would add shardings that XLA no longer removes.
            with jax.sharding.use_abstract_mesh(AbstractMesh((), ())):
                return for_rule(splitting.run_shard(run, form, for_call(parts, rule.inputs)), rule.outputs)

        def shardings(tensors: Sequence[Any]) -> tuple[NamedSharding, ...]:
            return for_rule([NamedSharding(mesh, spec) for spec in splitting.specs(tensors)], tensors)

        return mesh, shard, shardings(rule.outputs), shardings(rule.inputs)

    whole.def_partition(partition, decode_shardings=False, **rule.shardy)
    return for_call(whole(*for_rule(operands, rule.inputs)), rule.outputs)
