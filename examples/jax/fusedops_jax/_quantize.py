"""Quantized tensors, whose gradient passes straight through."""

from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp

from ._autodiff import Wanted, as_array, differentiable
from ._batching import Batch
from ._bridge import default_target
from ._kernel import Arguments, Kernel, Outputs
from ._loader.ops.checks import Checks
from ._loader.ops.scaling import FP4, MODES, default_element
from ._loader.targets import native_e4m3
from ._primitive import run
from ._rules import Recipe, Step, leading
from ._types import zeros

#: What the rules call the outputs of an op that may quantize its result.
RESULT = ("y", "y_scales", "y_amax")


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Quantized:
    """Narrow codes and their scales. Only `dequantize` and `fp8_linear` send a gradient back through it."""

    #: FP8, or for e2m1 uint8 with two values in each.
    codes: jax.Array
    scales: jax.Array
    #: The largest magnitude of the values, for delayed, tensor and NVFP4 scaling.
    amax: jax.Array | None
    #: Zeros with the values' shape and dtype, which only carry their gradient. XLA drops them inside jit.
    stand_in: jax.Array = field(repr=False)
    scaling: str = field(metadata={"static": True})
    element: str = field(metadata={"static": True})

    @property
    def shape(self) -> tuple[int, ...]:
        """Of the values."""
        return self.stand_in.shape

    @property
    def dtype(self) -> Any:
        """Of the values before they were quantized."""
        return self.stand_in.dtype


def mode_of(scaling: str | None, element: str | None) -> Arguments:
    """The options of an op that may quantize its result."""
    if scaling and not element:
        element = default_element(scaling, native_e4m3(default_target()))
    return {"scaling": scaling or "", "element": element or ""}


def constant(multiplier: Any) -> Any:
    return None if multiplier is None else jax.lax.stop_gradient(jnp.asarray(multiplier, jnp.float32))


def result_of(outputs: Outputs, a: Arguments, shape: tuple[int, ...], dtype: Any) -> Any:
    """From the outputs named in RESULT: a `Quantized`, or without a scaling mode the plain array."""
    codes, scales, amax = outputs[:3]
    if not a["scaling"]:
        return codes
    if 0 in shape:  # the kernels write no scale for a tensor or a row without values
        scales = jnp.ones_like(scales)
    return Quantized(codes, scales, amax, zeros(shape, dtype, jax.typeof(codes)), a["scaling"], a["element"])


def gradient_of(upstream: Any) -> jax.Array:
    return as_array(upstream.stand_in if isinstance(upstream, Quantized) else upstream)


def _in_bytes(a: Arguments, name: str) -> list[Step]:
    return [("in_bytes", name)] if a["element"] in FP4 else []


def result_steps(a: Arguments) -> list[Step]:
    return [("quantized", "y", list(MODES).index(a["scaling"])), *_in_bytes(a, "y")] if a["scaling"] else []


def by_rows(batch: Batch, *names: str) -> Outputs:
    """Examples may share a call unless a scale or an amax would span them."""
    mode = MODES.get(batch.arguments["scaling"])
    return batch.stacked(*names) if mode is None or (mode.block[0] == 1 and not mode.state) else batch.looped()


def _quantize_rule(a: Arguments) -> Recipe:
    # The amax that comes before the cast is a call of its own, so here it is an input that all devices have.
    steps = [("quantize", leading(a["x"])), *result_steps(a), ("with_input", "state", "")]
    return Recipe(steps, RESULT)


def _dequantize_rule(a: Arguments) -> Recipe:
    steps = [("dequantize", leading(a["codes"]), list(MODES).index(a["scaling"])), *_in_bytes(a, "x")]
    return Recipe(steps, ["y"], {"codes": "x", "scales": "x_scales", "amax": "x_amax"})


AMAX = Kernel("amax", rule=lambda a: Recipe([("amax", leading(a["x"]))], ["amax"]))
QUANTIZE = Kernel("quantize", lambda batch: by_rows(batch, "x"), _quantize_rule)
DEQUANTIZE = Kernel("dequantize", lambda batch: by_rows(batch, "codes", "scales"), _dequantize_rule)


def _quantize(a: Arguments, _wanted: Wanted) -> tuple[Any, Arguments]:
    if MODES[a["scaling"]].state == "amax":
        (amax,) = run(AMAX, a)
        outputs: Outputs = (*run(QUANTIZE, a, state=amax)[:2], amax)
    else:
        outputs = run(QUANTIZE, a, state=a["multiplier"])
    return result_of(outputs, a, a["x"].shape, a["x"].dtype), {}


def quantize(x: jax.Array, scaling: str, element: str | None = None, *, multiplier: Any = None) -> Quantized:
    """Rows run along the last axis. Delayed scaling takes its `multiplier`, and the other modes find their own."""
    check = Checks("quantize")
    state = check.choice("scaling", scaling, MODES).state
    check.require(multiplier is None or state == "multiplier", f"{scaling} scaling takes no multiplier")
    tensors = {"x": x, "multiplier": constant(multiplier)}
    return differentiable(_quantize, lambda _, dq, __: {"x": gradient_of(dq)}, tensors, mode_of(scaling, element))


def parts_of(q: Quantized) -> Arguments:
    """The tensors of an op that reads `q`. The gradient goes to "x"."""
    codes, scales, amax = jax.lax.stop_gradient((q.codes, q.scales, q.amax))
    return {"x": q.stand_in, "codes": codes, "scales": scales, "amax": amax if q.scaling.startswith("nvfp4") else None}


def dequantize(q: Quantized, dtype: Any = None) -> jax.Array:
    """By default to the dtype that was quantized."""
    odd = q.element in FP4 and q.shape[-1] % 2 == 1
    name = jnp.dtype(q.dtype if dtype is None else dtype).name
    options = {"scaling": q.scaling, "element": q.element, "odd": odd, "dtype": name}
    return differentiable(
        lambda a, _: (run(DEQUANTIZE, a)[0], {}), lambda _, dy, __: {"x": as_array(dy)}, parts_of(q), options
    )
