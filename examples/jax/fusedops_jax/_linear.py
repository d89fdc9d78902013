"""A linear layer whose three products are all in block-scaled FP8."""

from typing import Any

import jax
import jax.numpy as jnp

from ._autodiff import Wanted, as_array, differentiable
from ._batching import stacking
from ._kernel import Arguments, Kernel, Outputs
from ._loader.ops.checks import Checks
from ._primitive import run
from ._quantize import DEQUANTIZE, QUANTIZE, Quantized, mode_of, parts_of
from ._types import as_matrix

ROWS, SQUARES = "block_1x128", "block_128x128"

QUANTIZE_BOTH = Kernel("quantize_both")
SCALED_LINEAR = Kernel("scaled_linear", stacking("x", "x_scales"))


def _quantized(x: jax.Array, scaling: str, element: str, with_transpose: bool = True) -> tuple[Outputs, Outputs | None]:
    """The codes and scales of the matrix, and those of its transpose: a product sums along the rows of its factors."""
    arguments = {"x": as_matrix(x), "scaling": scaling, "element": element}
    if not with_transpose:
        return run(QUANTIZE, arguments)[:2], None
    outputs = run(QUANTIZE_BOTH, arguments)
    return outputs[:2], outputs[2:]


def _product(x: Any, weight: Any, weight_scaling: str, element: str, dtype: Any, bias: Any = None) -> jax.Array:
    factors = {"x": x[0], "x_scales": x[1], "weight": weight[0], "weight_scales": weight[1], "bias": bias}
    return run(SCALED_LINEAR, factors, weight_scaling=weight_scaling, element=element, dtype=dtype.name)[0]


def _forward(a: Arguments, wanted: Wanted) -> tuple[Any, Arguments]:
    element, dtype = a["element"], a["x"].dtype
    weight, turned_weight = _quantized(a["weight"], SQUARES, element)
    if "codes" in a:
        x: Outputs = [as_matrix(a["codes"]), as_matrix(a["scales"])]
        saved: Arguments = {"x": x}
    else:
        x, turned_x = _quantized(a["x"], ROWS, element, with_transpose="weight" in wanted)
        saved = {"turned_x": turned_x}
    y = _product(x, weight, SQUARES, element, dtype, None if a["bias"] is None else a["bias"].astype(dtype))
    return y.reshape(*a["x"].shape[:-1], y.shape[-1]), saved | {"turned_weight": turned_weight}


def _turned_x(a: Arguments, dtype: Any) -> Any:
    if "turned_x" in a:
        return a["turned_x"]
    codes, scales = a["x"]
    (x,) = run(DEQUANTIZE, a, codes=codes, scales=scales, scaling=ROWS, odd=False, dtype=dtype.name)
    return _quantized(x, ROWS, a["element"])[1]


def _backward(a: Arguments, upstream: Any, wanted: Wanted) -> Arguments:
    element, upstream = a["element"], as_array(upstream)
    dy, turned_dy = _quantized(upstream, ROWS, element, with_transpose="weight" in wanted)
    gradients = {}
    if x := wanted.get("x"):
        gradients["x"] = _product(dy, a["turned_weight"], SQUARES, element, x.dtype).reshape(x.shape)
    if weight := wanted.get("weight"):
        gradients["weight"] = _product(turned_dy, _turned_x(a, upstream.dtype), ROWS, element, weight.dtype)
    if "bias" in wanted:
        gradients["bias"] = as_matrix(upstream).sum(0, dtype=jnp.float32)
    return gradients


def fp8_linear(x: jax.Array | Quantized, weight: jax.Array, bias: jax.Array | None = None) -> jax.Array:
    """x @ weight.T + bias, in the dtype of `x`. `weight` is [out, in], and `x` may already be in block_1x128."""
    check = Checks("fp8_linear")
    fits = len(weight.shape) == 2 and x.shape[-1:] == weight.shape[1:]
    check.require(fits, f"x has the shape {x.shape} and weight {weight.shape}, they must have [..., in] and [out, in]")
    if isinstance(x, Quantized):
        check.require(x.scaling == ROWS, f"x has {x.scaling} scaling, it must have {ROWS}")
        tensors, element = parts_of(x), x.element
    else:
        tensors, element = {"x": x}, mode_of(ROWS, None)["element"]
    return differentiable(_forward, _backward, tensors | {"weight": weight, "bias": bias}, {"element": element})
