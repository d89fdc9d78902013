"""One custom_vjp for all ops, which tells both passes which gradients are wanted."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero

from ._kernel import Arguments
from ._types import placed_like, varying_alike, zeros

#: From the name of each tensor that is being differentiated to its type.
Wanted = dict[str, Any]
#: -> the result, and the arrays to save
Forward = Callable[[Arguments, Wanted], tuple[Any, Arguments]]
#: Takes the saved arrays with the options, and the result's gradient. It may leave out a gradient that is zero.
Backward = Callable[[Arguments, Any, Wanted], Arguments]


@jax.tree_util.register_static
@dataclass(frozen=True)
class _Types:
    by_name: tuple[tuple[str, Any], ...]


def differentiable(forward: Forward, backward: Backward, tensors: Arguments, options: Arguments) -> Any:
    given = {name: jnp.asarray(each) for name, each in tensors.items() if each is not None}
    names = tuple(given)
    static = dict.fromkeys(tensors) | options

    def run_forward(inputs: Arguments) -> tuple[Any, Any]:
        # Integers count as perturbed if they come from an op that is differentiated, as a router's experts do.
        types = {name: jax.typeof(each.value) for name, each in inputs.items() if each.perturbed}
        wanted = {name: kind for name, kind in types.items() if jnp.issubdtype(kind.dtype, jnp.floating)}
        result, saved = forward(static | {name: each.value for name, each in inputs.items()}, wanted)
        return result, (saved, _Types(tuple(wanted.items())))

    def run_backward(residuals: Any, upstream: Any) -> tuple[Arguments]:
        saved, types = residuals
        wanted = dict(types.by_name)
        gradients = backward(options | saved, upstream, wanted)
        found = {name: kind for name, kind in wanted.items() if gradients.get(name) is not None}
        typed = {name: placed_like(gradients[name].astype(kind.dtype), kind) for name, kind in found.items()}
        return (dict.fromkeys(names) | typed,)

    @jax.custom_vjp
    def fusedops(inputs: Arguments) -> Any:
        return forward(static | inputs, {})[0]

    fusedops.defvjp(run_forward, run_backward, symbolic_zeros=True)
    return fusedops(varying_alike(given))


def unless_zero(gradient: Any) -> Any:
    """None for the gradient of a result that the loss does not use."""
    return None if isinstance(gradient, SymbolicZero) else gradient


def as_array(gradient: Any) -> jax.Array:
    return zeros(gradient.shape, gradient.dtype, gradient.aval) if isinstance(gradient, SymbolicZero) else gradient


def picked(arguments: Arguments, *names: str) -> Arguments:
    return {name: arguments[name] for name in names}


def refuse_gradients(op: str, wanted: Wanted, *names: str) -> None:
    for name in names:
        if name in wanted:
            raise NotImplementedError(f"fusedops: {op}: {name} gets no gradient; pass it through jax.lax.stop_gradient")


def summed_to(gradient: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    """The gradient of a tensor of that shape, and the same rank, that was broadcast."""
    axes = tuple(axis for axis, extent in enumerate(shape) if extent != gradient.shape[axis])
    return gradient.sum(axes, dtype=jnp.float32, keepdims=True) if axes else gradient
