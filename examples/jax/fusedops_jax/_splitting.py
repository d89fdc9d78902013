"""Splits one call across a mesh as far as its rule allows, and combines the devices' results."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import PartitionSpec

from ._kernel import Form, Run, Shard, present
from ._rules import Combine, Rule, Split, Tensor, rule_of

#: For each dimension of an array, the axes of the mesh that split it, the slowest first.
Placement = Sequence[Sequence[str]]


def rule_for(form: Form, operands: Sequence[Any]) -> Rule | None:
    if form.kernel.rule is None:
        return None
    inputs = {name: each.shape for name, each in zip(form.given, operands, strict=True)}
    outputs = [each and each.shape for each in form.describe(operands).outputs]
    return rule_of(form.kernel.rule(form.arguments(operands)), inputs, outputs)


def _largest(amax: jax.Array, axes: tuple[str, ...]) -> jax.Array:
    """As integers, among which NaN is the largest. A collective's own maximum may drop it."""
    bits = jax.lax.bitcast_convert_type(amax, jnp.int32) & 0x7FFFFFFF
    return jax.lax.bitcast_convert_type(jax.lax.pmax(bits, axes), jnp.float32)


def _axes_of(tensor: Tensor) -> str:
    return "".join(each.axis + each.inner for each in tensor.dimensions)


class Splitting:
    """Lists of operands and results are in the call's order."""

    def __init__(self, rule: Rule, mesh_shape: Mapping[str, int], offered: Sequence[Placement]) -> None:
        """It follows the operands as they are `offered`. Where they disagree, the rule's first one wins."""
        self.rule = rule
        self.mesh_shape = mesh_shape
        #: For each axis of the rule, those of the mesh that split it.
        self.splitters: dict[str, list[str]] = {name: [] for name in rule.axes}
        for tensor in rule.inputs:
            for dimension, mesh_axes in zip(tensor.dimensions, offered[tensor.place], strict=True):
                if not self.mesh_axes(dimension.axis + dimension.inner):
                    rest = self._take(dimension.axis, mesh_axes)
                    # A range of the inner axis is one of the dimension only if a device has one index of the outer.
                    if dimension.inner and self.count(dimension.axis) == rule.axes[dimension.axis].extent:
                        self._take(dimension.inner, rest)

    def _take(self, name: str, mesh_axes: Sequence[str]) -> Sequence[str]:
        """Splits the axis by as many of the first ones as leave each device whole blocks. Returns the others."""
        axis = self.rule.axes[name]
        # Axes that no tensor has together, such as the heads of RoPE's q and those of its k, may share one.
        tensors = (_axes_of(tensor) for tensor in (*self.rule.inputs, *self.rule.outputs))
        taken = self.mesh_axes("".join(names for names in tensors if name in names))
        for place, each in enumerate(mesh_axes):
            is_even = axis.extent % (self.count(name) * self.mesh_shape[each] * axis.block) == 0
            if axis.splits == Split.NEVER or not is_even or each in taken:
                return mesh_axes[place:]
            self.splitters[name].append(each)
        return ()

    def mesh_axes(self, names: str) -> tuple[str, ...]:
        return tuple(each for name in names for each in self.splitters[name])

    def count(self, name: str) -> int:
        return math.prod(self.mesh_shape[each] for each in self.splitters[name])

    def specs(self, tensors: Sequence[Tensor]) -> list[PartitionSpec]:
        by_place = {
            tensor.place: PartitionSpec(*(self.mesh_axes(each.axis + each.inner) or None for each in tensor.dimensions))
            for tensor in tensors
        }
        return [by_place[place] for place in range(len(tensors))]

    def run_shard(self, run: Run, form: Form, operands: Sequence[jax.Array]) -> list[jax.Array]:
        arguments = form.arguments(operands)
        shards = [
            Shard(name, jax.lax.axis_index(self.mesh_axes(name)), self.count(name), axis.extent // self.count(name))
            for name, axis in self.rule.axes.items()
            if axis.splits == Split.WITH_OFFSET and self.count(name) > 1
        ]
        if shards:
            (shard,) = shards
            assert form.kernel.at_offset is not None
            results = present(form.kernel.at_offset(run, arguments, shard))
        else:
            results = present(run(arguments))
        for tensor in self.rule.outputs:
            if across := self.mesh_axes(tensor.across):
                combine = {Combine.SUM: jax.lax.psum, Combine.MAX: _largest}[tensor.combines]
                results[tensor.place] = combine(results[tensor.place], across)
        return results
