"""Cross entropy over the last axis, with or without the linear head before it."""

from typing import Any

import jax
import jax.numpy as jnp

from ._autodiff import Wanted, as_array, differentiable, picked
from ._batching import stacking
from ._kernel import Arguments, Kernel
from ._loader.ops.checks import Checks
from ._loader.ops.loss import REDUCTIONS
from ._primitive import run
from ._rules import Recipe, leading

CROSS_ENTROPY = Kernel(
    "cross_entropy",
    stacking("logits", "labels"),
    lambda a: Recipe([("cross_entropy", leading(a["logits"]))], ["loss", "logsumexp"]),
)
CROSS_ENTROPY_BACKWARD = Kernel(
    "cross_entropy_backward",
    stacking("dloss", "logits", "labels", "logsumexp"),
    lambda a: Recipe([("cross_entropy_backward", leading(a["logits"]))], ["dlogits"]),
)
LINEAR_CROSS_ENTROPY = Kernel("linear_cross_entropy")


def _forward(a: Arguments, _wanted: Wanted) -> tuple[Any, Arguments]:
    losses, logsumexp = run(CROSS_ENTROPY, a)
    return losses, picked(a, "logits", "labels") | {"logsumexp": logsumexp}


def _backward(a: Arguments, dloss: Any, _wanted: Wanted) -> Arguments:
    return {"logits": run(CROSS_ENTROPY_BACKWARD, a, dloss=as_array(dloss))[0]}


def cross_entropy(
    logits: jax.Array,
    labels: jax.Array,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
    z_loss: float = 0.0,
    soft_cap: float = 0.0,
) -> jax.Array:
    """In float32. The mean is over the labels that are not ignored."""
    Checks("cross_entropy").choice("reduction", reduction, REDUCTIONS)
    options = {"ignore_index": ignore_index, "label_smoothing": label_smoothing, "z_loss": z_loss, "soft_cap": soft_cap}
    labels = jnp.asarray(labels)
    # XLA reduces the rows' losses, so that a mean may span devices, and each example of a vmap has its own.
    losses = differentiable(_forward, _backward, {"logits": logits, "labels": labels}, options | {"reduction": "none"})
    if reduction == "none":
        return losses
    total = losses.sum()
    return total if reduction == "sum" else total / jnp.sum(labels != ignore_index).astype(jnp.float32)


def _linear_forward(a: Arguments, wanted: Wanted) -> tuple[Any, Arguments]:
    loss, dx, dweight = run(LINEAR_CROSS_ENTROPY, a, with_grad=bool(wanted))
    return loss, {"x": dx, "weight": dweight}


def _linear_backward(a: Arguments, dloss: Any, wanted: Wanted) -> Arguments:
    return {name: a[name].astype(jnp.float32) * as_array(dloss) for name in wanted}


def linear_cross_entropy(
    x: jax.Array,
    weight: jax.Array,
    labels: jax.Array,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
    z_loss: float = 0.0,
    soft_cap: float = 0.0,
) -> jax.Array:
    """`cross_entropy` of x @ weight.T, which is never stored whole. With the reduction "none" it has no gradient."""
    options = {"ignore_index": ignore_index, "label_smoothing": label_smoothing, "z_loss": z_loss, "soft_cap": soft_cap}
    tensors = {"x": x, "weight": weight, "labels": labels}
    return differentiable(_linear_forward, _linear_backward, tensors, options | {"reduction": reduction})
