"""Softmax and its logarithm over the last axis."""

import math
from typing import Any

import jax
import jax.numpy as jnp

from ._autodiff import Wanted, as_array, differentiable, summed_to
from ._batching import Batch, stacking
from ._kernel import Arguments, Kernel, Outputs
from ._loader.ops.checks import Checks
from ._primitive import run
from ._rules import Recipe, Step, broadcast, leading
from ._scores import Window, over_scores, window_options, window_words, with_moved_window
from ._types import merged


def _rule(a: Arguments) -> Recipe:
    rows = leading(a["x"])
    steps: list[Step] = [("softmax", rows, *window_words(a))]
    if a["mask"] is not None:
        steps.append(("with_input", "mask", broadcast(f"{rows}c", a["mask"].shape)))
    return Recipe(steps, ["y"])


def _backward_rule(a: Arguments) -> Recipe:
    return Recipe([("softmax_backward", leading(a["y"]), *window_words(a))], ["dx"])


def _vmap(batch: Batch) -> Outputs:
    if batch.arguments["mask"] is None:
        return batch.stacked("x")
    is_shared = "mask" not in batch.batched and batch.example_shape("mask")[0] == 1
    return batch.merged("x") if is_shared else batch.merged("x", "mask")


SOFTMAX = Kernel("softmax", _vmap, _rule, with_moved_window)
SOFTMAX_BACKWARD = Kernel("softmax_backward", stacking("dy", "y"), _backward_rule, with_moved_window)


def _forward(a: Arguments, _wanted: Wanted) -> tuple[Any, Arguments]:
    (y,) = run(SOFTMAX, a)
    return y, {"y": y}


def _backward(a: Arguments, dy: Any, wanted: Wanted) -> Arguments:
    (dx,) = run(SOFTMAX_BACKWARD, a, dy=as_array(dy))
    dmask = summed_to(dx, wanted["mask"].shape).astype(jnp.float32) / a["scale"] if "mask" in wanted else None
    return {"x": dx, "mask": dmask}


def _with_four_axes(tensor: jax.Array) -> jax.Array:
    return merged(tensor, tensor.ndim - 3) if tensor.ndim > 4 else jnp.expand_dims(tensor, range(4 - tensor.ndim))


def _softmax(op: str, x: jax.Array, mask: jax.Array | None, scale: float, window: Arguments) -> jax.Array:
    shape = jnp.shape(x)
    Checks(op).require(shape, "x has 0 axes, it must have at least 1")
    x = jnp.atleast_2d(x)  # so that an axis which vmap adds is never taken for the queries
    if mask is not None:
        mask = over_scores(op, "mask", mask, shape)
        if math.prod(mask.shape[:-3]) != 1:
            mask = jnp.broadcast_to(mask, (*shape[:-3], *mask.shape[-3:]))
        x, mask = _with_four_axes(x), _with_four_axes(mask)
    options = {"log": op == "log_softmax", "scale": scale} | window
    return differentiable(_forward, _backward, {"x": x, "mask": mask}, options).reshape(shape)


def softmax(
    x: jax.Array,
    *,
    scale: float = 1.0,
    mask: jax.Array | None = None,
    causal: bool = False,
    window: Window | None = None,
    bottom_right: bool = False,
) -> jax.Array:
    """Of scale * x + mask. True in a boolean mask hides a score. The last axis but one is that of the queries."""
    return _softmax("softmax", x, mask, scale, window_options("softmax", causal, window, bottom_right))


def log_softmax(
    x: jax.Array,
    *,
    scale: float = 1.0,
    mask: jax.Array | None = None,
    causal: bool = False,
    window: Window | None = None,
    bottom_right: bool = False,
) -> jax.Array:
    """The logarithm of `softmax`, which is -inf for a hidden score."""
    return _softmax("log_softmax", x, mask, scale, window_options("log_softmax", causal, window, bottom_right))
