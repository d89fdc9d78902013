"""What softmax and attention share: windows, and tensors that are broadcast over the scores."""

import functools
from numbers import Integral

import jax
import jax.numpy as jnp

from ._kernel import Arguments, Outputs, Run, Shard
from ._loader.ops.checks import Checks

#: How many keys a query sees before and after the one that it faces. None leaves a side open.
Window = tuple[int | None, int | None]
OPEN = -1
#: Options reach a kernel as doubles, and sys.maxsize would not come back from one.
WIDEST = 2**52


def window_options(op: str, causal: bool, window: Window | None, bottom_right: bool) -> Arguments:
    sides = (None, None) if window is None else window
    is_pair = isinstance(sides, tuple | list) and len(sides) == 2
    is_valid = is_pair and all(side is None or (isinstance(side, Integral) and side >= 0) for side in sides)
    Checks(op).require(is_valid, f"window is {window!r}, it must be (left, right), each None or a Python int from 0")
    left, right = (OPEN if side is None else min(side, WIDEST) for side in sides)
    return {"left": left, "right": 0 if causal else right, "bottom_right": bottom_right}


def window_words(a: Arguments) -> tuple[int, ...]:
    """As a step of a rule takes a window."""
    return a["left"], a["right"], a["bottom_right"]


def with_moved_window(run: Run, a: Arguments, shard: Shard) -> Outputs:
    """A window is part of the compiled program, which all devices share. So that has a branch for each shard."""
    moved = (a | {"right": a["right"] + index * shard.length} for index in range(shard.total))
    return jax.lax.switch(shard.index, [functools.partial(run, each) for each in moved])


def over_scores(op: str, name: str, tensor: jax.Array, scores: tuple[int, ...]) -> jax.Array:
    """With as many axes as the scores, and all their keys."""
    shape = (1,) * (len(scores) - jnp.ndim(tensor)) + jnp.shape(tensor)
    fits = len(shape) == len(scores) and all(own in (1, full) for own, full in zip(shape, scores, strict=True))
    Checks(op).require(fits, f"{name} has the shape {jnp.shape(tensor)}, which does not broadcast to {scores}")
    return jnp.broadcast_to(tensor, (*shape[:-1], scores[-1]))
