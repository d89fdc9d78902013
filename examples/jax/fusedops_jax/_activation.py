"""Activations, plain and gated."""

from typing import Any

import jax

from ._autodiff import Wanted, differentiable, picked
from ._batching import Batch, column_sums, stacking
from ._kernel import Arguments, Kernel, Outputs
from ._primitive import run
from ._quantize import RESULT, by_rows, constant, gradient_of, mode_of, result_of, result_steps
from ._rules import Recipe, Step, leading


def _activate_rule(a: Arguments) -> Recipe:
    steps = [("activate", leading(a["x"])), ("add_bias", "x"), *result_steps(a)]
    return Recipe(steps, RESULT, {"multiplier": "y_multiplier"})


def _activate_backward_rule(a: Arguments) -> Recipe:
    return Recipe(
        [("activate_backward", leading(a["x"])), ("add_bias", "x"), ("with_bias_grad", "dx")], ["dx", "dbias"]
    )


def _activate_backward_vmap(batch: Batch) -> Outputs:
    """The kernel's dbias is that of all examples together, so XLA sums each one's."""
    if not batch.only_in("dy", "x"):
        return batch.looped()
    dx, dbias = batch.stacked("dy", "x")
    return dx, None if dbias is None else column_sums(dx).astype(dbias.dtype)


def _packed_steps(a: Arguments) -> list[Step]:
    """A range of the columns of one array with both halves is no range of each half, so they stay whole."""
    return [] if a["up"] is not None else [("without", "gate"), ("with_input", "gate", "... w"), ("keep_whole", "c w")]


def _gated_rule(a: Arguments) -> Recipe:
    steps = [("gated", leading(a["gate"])), *_packed_steps(a), *result_steps(a)]
    return Recipe(steps, RESULT, {"multiplier": "y_multiplier"})


def _gated_backward_rule(a: Arguments) -> Recipe:
    steps = [("gated_backward", leading(a["gate"])), *_packed_steps(a)]
    if a["up"] is None:
        steps += [("without", "dgate"), ("with_output", "dgate", "... w", False)]
    return Recipe(steps, ["dgate", "dup"])


ACTIVATE = Kernel("activate", lambda batch: by_rows(batch, "x"), _activate_rule)
ACTIVATE_BACKWARD = Kernel("activate_backward", _activate_backward_vmap, _activate_backward_rule)
GATED = Kernel("gated", lambda batch: by_rows(batch, "gate", "up"), _gated_rule)
GATED_BACKWARD = Kernel("gated_backward", stacking("dy", "gate", "up"), _gated_backward_rule)


def _activate(a: Arguments, _wanted: Wanted) -> tuple[Any, Arguments]:
    return result_of(run(ACTIVATE, a), a, a["x"].shape, a["x"].dtype), picked(a, "x", "bias")


def _activate_backward(a: Arguments, dy: Any, _wanted: Wanted) -> Arguments:
    dx, dbias = run(ACTIVATE_BACKWARD, a, dy=gradient_of(dy))
    return {"x": dx, "bias": dbias}


def activate(
    x: jax.Array,
    function: str,
    bias: jax.Array | None = None,
    *,
    scaling: str | None = None,
    element: str | None = None,
    multiplier: Any = None,
) -> Any:
    """function(x + bias). With `scaling`, the result is `Quantized`."""
    tensors = {"x": x, "bias": bias, "multiplier": constant(multiplier)}
    return differentiable(_activate, _activate_backward, tensors, {"function": function} | mode_of(scaling, element))


def _gated(a: Arguments, _wanted: Wanted) -> tuple[Any, Arguments]:
    outputs = run(GATED, a)
    *rows, cols = a["gate"].shape
    shape = (*rows, cols // 2 if a["up"] is None else cols)
    return result_of(outputs, a, shape, a["gate"].dtype), picked(a, "gate", "up")


def _gated_backward(a: Arguments, dy: Any, _wanted: Wanted) -> Arguments:
    dgate, dup = run(GATED_BACKWARD, a, dy=gradient_of(dy))
    return {"gate": dgate, "up": dup}


def gated(
    gate: jax.Array,
    up: jax.Array | None = None,
    function: str = "silu",
    *,
    scaling: str | None = None,
    element: str | None = None,
    multiplier: Any = None,
) -> Any:
    """function(gate) * up. Without `up`, the last axis of `gate` holds the gate and then `up`."""
    tensors = {"gate": gate, "up": up, "multiplier": constant(multiplier)}
    return differentiable(_gated, _gated_backward, tensors, {"function": function} | mode_of(scaling, element))


def swiglu(
    gate: jax.Array,
    up: jax.Array | None = None,
    *,
    scaling: str | None = None,
    element: str | None = None,
    multiplier: Any = None,
) -> Any:
    """`gated` with SiLU."""
    return gated(gate, up, "silu", scaling=scaling, element=element, multiplier=multiplier)
