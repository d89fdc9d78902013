"""RMSNorm and LayerNorm over the last axis."""

from typing import Any

import jax
import jax.numpy as jnp

from ._autodiff import Wanted, differentiable, unless_zero
from ._batching import Batch, column_sums
from ._kernel import Arguments, Kernel, Outputs
from ._loader.ops.norm import name_of
from ._primitive import run
from ._quantize import RESULT, by_rows, constant, gradient_of, mode_of, result_of, result_steps
from ._rules import Recipe, leading

FLOAT32_EPSILON = 2.0**-23


def _rule(a: Arguments) -> Recipe:
    steps = [(name_of(a["centered"]), leading(a["x"])), ("add_residual",), *result_steps(a)]
    return Recipe(steps, [*RESULT, "sum", "mean", "rstd"], {"multiplier": "y_multiplier"})


def _backward_rule(a: Arguments) -> Recipe:
    steps = [(f"{name_of(a['mean'] is not None)}_backward", leading(a["x"])), ("both", "dy", "dsum")]
    return Recipe(steps, ["dx", "dweight", "dbias"])


def _backward_vmap(batch: Batch) -> Outputs:
    """Each example has its own dweight and dbias. XLA sums those, so that the kernel runs once and not for each."""
    rows = ("dy", "dsum", "x", "mean", "rstd")
    if not batch.only_in(*rows):
        return batch.looped()
    dx, _, _ = batch.stacked(*rows, weight_grad=False, bias_grad=False)
    a = batch.arguments
    dy, x = (batch.full(name).astype(jnp.float32) for name in ("dy", "x"))
    normalized = (x if a["mean"] is None else x - a["mean"][..., None]) * a["rstd"][..., None]
    dtype = (a["x"] if a["weight"] is None else a["weight"]).dtype
    dweight = column_sums(dy * normalized).astype(dtype) if a["weight_grad"] else None
    return dx, dweight, column_sums(dy).astype(dtype) if a["bias_grad"] else None


NORM = Kernel("norm", lambda batch: by_rows(batch, "x", "residual"), _rule)
NORM_BACKWARD = Kernel("norm_backward", _backward_vmap, _backward_rule)


def _forward(a: Arguments, _wanted: Wanted) -> tuple[Any, Arguments]:
    *y, total, mean, rstd = run(NORM, a)
    saved = {"x": a["x"] if total is None else total, "weight": a["weight"], "mean": mean, "rstd": rstd}
    return (result_of(y, a, a["x"].shape, a["x"].dtype), total), saved


def _backward(a: Arguments, upstream: Any, wanted: Wanted) -> Arguments:
    dy, dsum = upstream
    a = a | {"weight_grad": "weight" in wanted, "bias_grad": "bias" in wanted}
    if a["weight"] is None and "bias" in wanted:  # dbias gets the weight's dtype
        a |= {"weight": jnp.ones(wanted["bias"].shape, wanted["bias"].dtype), "zero_centered": False}
    dx, dweight, dbias = run(NORM_BACKWARD, a, dy=gradient_of(dy), dsum=unless_zero(dsum))
    return {"x": dx, "residual": dx, "weight": dweight, "bias": dbias}


def _norm(tensors: Arguments, options: Arguments) -> Any:
    y, total = differentiable(_forward, _backward, tensors, options)
    return y if total is None else (y, total)


def rms_norm(
    x: jax.Array,
    weight: jax.Array | None = None,
    eps: float | None = None,
    *,
    residual: jax.Array | None = None,
    zero_centered_weight: bool = False,
    scaling: str | None = None,
    element: str | None = None,
    multiplier: Any = None,
) -> Any:
    """With a `residual`, it normalizes x + residual and returns (y, that sum). With `scaling`, y is `Quantized`."""
    tensors = {"x": x, "residual": residual, "weight": weight, "multiplier": constant(multiplier)}
    options = {"centered": False, "eps": FLOAT32_EPSILON if eps is None else eps, "zero_centered": zero_centered_weight}
    return _norm(tensors, options | mode_of(scaling, element))


def layer_norm(
    x: jax.Array,
    weight: jax.Array | None = None,
    bias: jax.Array | None = None,
    eps: float = 1e-5,
    *,
    residual: jax.Array | None = None,
    zero_centered_weight: bool = False,
    scaling: str | None = None,
    element: str | None = None,
    multiplier: Any = None,
) -> Any:
    """With a `residual`, it normalizes x + residual and returns (y, that sum). With `scaling`, y is `Quantized`."""
    tensors = {"x": x, "residual": residual, "weight": weight, "bias": bias, "multiplier": constant(multiplier)}
    options = {"centered": True, "eps": eps, "zero_centered": zero_centered_weight}
    return _norm(tensors, options | mode_of(scaling, element))
