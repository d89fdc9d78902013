"""Arrays by their types, which also say how they are sharded explicitly, and in a shard_map where they vary."""

import math
from typing import Any, TypeVar

import jax
import jax.numpy as jnp

Tree = TypeVar("Tree")


def _varying(array: jax.Array, axes: frozenset[str]) -> jax.Array:
    missing = axes - jax.typeof(array).mat.varying
    return jax.lax.pcast(array, tuple(sorted(missing)), to="varying") if missing else array


def varying_alike(arrays: Tree) -> Tree:
    """Before a custom_vjp, this is what makes shard_map sum the gradient of a weight that all devices share."""
    axes = frozenset().union(*(jax.typeof(each).mat.varying for each in jax.tree.leaves(arrays)))
    return jax.tree.map(lambda each: _varying(each, axes), arrays) if axes else arrays


def placed_like(array: jax.Array, model: Any) -> jax.Array:
    """`model` is a type with as many axes."""
    if model.sharding.mesh.explicit_axes and jax.typeof(array).sharding != model.sharding:
        array = jax.sharding.reshard(array, model.sharding)
    return _varying(array, model.mat.varying)


def zeros(shape: tuple[int, ...], dtype: Any, model: Any) -> jax.Array:
    return placed_like(jnp.zeros(shape, dtype), model)


def gathered(array: jax.Array, count: int) -> jax.Array:
    """With its first `count` axes whole, if explicit axes of a mesh split them."""
    sharding = jax.typeof(array).sharding
    spec = tuple(sharding.spec)
    return (
        jax.sharding.reshard(array, sharding.update(spec=(None,) * count + spec[count:]))
        if any(spec[:count])
        else array
    )


def merged(array: jax.Array, count: int) -> jax.Array:
    """Makes one axis of the first `count`. A type could not say how that is sharded."""
    return array if count == 1 else gathered(array, count).reshape(math.prod(array.shape[:count]), *array.shape[count:])


def as_matrix(array: jax.Array) -> jax.Array:
    return merged(array, array.ndim - 1)
