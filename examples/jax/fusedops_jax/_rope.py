"""Rotary position embedding."""

from typing import Any

import jax
import jax.numpy as jnp

from ._autodiff import Wanted, as_array, differentiable, picked, refuse_gradients
from ._batching import Batch
from ._kernel import Arguments, Kernel, Outputs, Run, Shard
from ._loader.ops.checks import Checks
from ._primitive import run
from ._rules import Recipe, Step


def _rule(a: Arguments) -> Recipe:
    # The rule is that of one tensor. The keys are a second one, with i heads.
    steps: list[Step] = [("rope", a["positions"] is not None), ("both", "table", "sin")]
    steps += [("with_input", "k", "b s i d"), ("with_output", "k_out", "b s i d", False)]
    if a["starts"] is not None:
        steps += [("with_input", "starts", "n"), ("keep_whole", "b s n")]
    return Recipe(steps, ["y", "k_out"], {"q": "x", "cos": "table"})


def _at_offset(run_shard: Run, a: Arguments, shard: Shard) -> Outputs:
    return run_shard(a | {"positions": shard.index * shard.length + jnp.arange(shard.length, dtype=jnp.int32)})


def _vmap(batch: Batch) -> Outputs:
    return batch.merged("q", "k", "positions") if batch.arguments["starts"] is None else batch.looped()


ROPE = Kernel("rope", _vmap, _rule, _at_offset)


def _forward(a: Arguments, wanted: Wanted) -> tuple[Any, Arguments]:
    refuse_gradients("rope", wanted, "cos", "sin")
    return run(ROPE, a, backward=False), picked(a, "cos", "sin", "positions", "starts")


def _backward(a: Arguments, upstream: Any, _wanted: Wanted) -> Arguments:
    dq, dk = run(ROPE, a, q=as_array(upstream[0]), k=as_array(upstream[1]), backward=True)
    return {"q": dq, "k": dk}


def rope(
    q: jax.Array,
    k: jax.Array | None,
    cos: jax.Array,
    sin: jax.Array,
    *,
    positions: jax.Array | None = None,
    starts: jax.Array | None = None,
    interleaved: bool = False,
) -> Any:
    """Returns (q, k), or without `k` only q. They are [batch, tokens, heads, size], and the tables [positions, pairs].

    `positions` is [tokens] or [batch, tokens]. `starts` marks the sequences that are packed into a batch of one.
    """
    check = Checks("rope")
    check.require(jnp.ndim(q) == 4, f"q has {jnp.ndim(q)} axes, it must have 4")
    batch, tokens = jnp.shape(q)[:2]
    if positions is not None:
        fits = jnp.shape(positions) in ((tokens,), (1, tokens), (batch, tokens))
        check.require(fits, f"positions has the shape {jnp.shape(positions)}, q has {batch} samples of {tokens} tokens")
        positions = jnp.broadcast_to(positions, (batch, tokens))
    elif starts is None:  # the kernel checks this too, but cannot in a shard of the tokens
        check.require(tokens <= len(cos), f"q has {tokens} tokens, the tables have {len(cos)} positions")
    tensors = {"q": q, "k": k, "cos": cos, "sin": sin, "positions": positions, "starts": starts}
    q, k = differentiable(_forward, _backward, tensors, {"interleaved": interleaved})
    return q if k is None else (q, k)
