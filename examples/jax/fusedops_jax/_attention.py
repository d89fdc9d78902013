"""Attention on [batch, tokens, heads, size]."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ._autodiff import Wanted, as_array, differentiable, picked, refuse_gradients, summed_to, unless_zero
from ._batching import Batch
from ._kernel import Arguments, Kernel, Outputs, Run, Shard
from ._loader.calls import OPS
from ._loader.ops.checks import Checks
from ._primitive import run
from ._rules import Recipe, Step, broadcast
from ._scores import Window, over_scores, window_options, window_words, with_moved_window

#: What dropout's seed grows by from one head to the next.
SEED_STEP = 0x9E3779B97F4A7C15
PER_SAMPLE = ("q", "k", "v", "query_lengths", "key_lengths", "dout", "out", "dlse", "lse")


def _has(a: Arguments, *names: str) -> bool:
    return any(a[name] is not None for name in names)


def _rule(op: str, a: Arguments) -> Recipe:
    uses = (_has(a, "key"), _has(a, "alibi_slopes"), _has(a, "sinks"))
    sequences = (_has(a, "query_lengths", "key_lengths"), _has(a, "query_starts", "key_starts"))
    steps: list[Step] = [(op, *window_words(a), *uses, *sequences), ("with_input", "key", "w"), ("keep_whole", "w")]
    if _has(a, "bias"):
        dimensions = broadcast(["b", "(h g)", "s", "t"], a["bias"].shape)
        steps += [("with_input", "bias", dimensions), ("with_output", "dbias", dimensions, True)]
    renamed = {"alibi_slopes": "slopes"}
    if op == "attention":
        return Recipe(steps, ["out", "lse"], renamed)
    return Recipe([*steps, ("both", "lse", "dlse")], ["dq", "dk", "dv", "dbias", "dsinks"], renamed)


def _at_offset(run_shard: Run, a: Arguments, shard: Shard) -> Outputs:
    if shard.axis == "s":
        return with_moved_window(run_shard, a, shard)
    # A shard of the batch draws the mask that its samples would have had. The sum has 64 bits, which JAX may lack.
    heads_before = (index * shard.length * a["q"].shape[2] for index in range(shard.total))
    halves = np.array([divmod(heads * SEED_STEP % 2**64, 2**32) for heads in heads_before], np.uint32)
    high, low = jnp.asarray(halves)[shard.index]
    key = a["key"]
    carry = (key[0] + low < low).astype(jnp.uint32)
    return run_shard(a | {"key": jnp.stack([key[0] + low, key[1] + high + carry, key[2], key[3]])})


def _vmap(batch: Batch) -> Outputs:
    a = batch.arguments
    has_dsinks = "dout" in a and _has(a, "sinks")
    if has_dsinks or _has(a, "key", "query_starts", "key_starts"):
        return batch.looped()
    if not _has(a, "bias"):
        return batch.merged(*PER_SAMPLE)
    is_shared = "bias" not in batch.batched and batch.example_shape("bias")[0] == 1 and not a.get("bias_grad")
    return batch.merged(*PER_SAMPLE) if is_shared else batch.merged(*PER_SAMPLE, "bias")


ATTENTION = Kernel("attention", _vmap, functools.partial(_rule, "attention"), _at_offset)
ATTENTION_BACKWARD = Kernel("attention_backward", _vmap, functools.partial(_rule, "attention_backward"), _at_offset)


def _forward(a: Arguments, wanted: Wanted) -> tuple[Any, Arguments]:
    refuse_gradients("attention", wanted, "alibi_slopes")
    out, lse = run(ATTENTION, a)
    return (out, lse), picked(a, *OPS["attention"].forms) | {"out": out, "lse": lse}


def _backward(a: Arguments, upstream: Any, wanted: Wanted) -> Arguments:
    bias, bias_grad = a["bias"], "bias" in wanted
    if bias_grad:  # the kernel sums it over samples and heads, but not over queries
        bias = jnp.broadcast_to(bias, (*bias.shape[:2], a["q"].shape[1], bias.shape[3]))
    dout, dlse = as_array(upstream[0]), unless_zero(upstream[1])
    dq, dk, dv, dbias, dsinks = run(ATTENTION_BACKWARD, a, dout=dout, dlse=dlse, bias=bias, bias_grad=bias_grad)
    dbias = summed_to(dbias, a["bias"].shape) if bias_grad else None
    return {"q": dq, "k": dk, "v": dv, "bias": dbias, "sinks": dsinks}


def attention(
    q: jax.Array,
    k: jax.Array,
    v: jax.Array,
    *,
    causal: bool = False,
    window: Window | None = None,
    bottom_right: bool = False,
    scale: float | None = None,
    bias: jax.Array | None = None,
    alibi_slopes: jax.Array | None = None,
    soft_cap: float = 0.0,
    sinks: jax.Array | None = None,
    dropout: float = 0.0,
    key: jax.Array | None = None,
    query_starts: jax.Array | None = None,
    query_lengths: jax.Array | None = None,
    key_starts: jax.Array | None = None,
    key_lengths: jax.Array | None = None,
    return_lse: bool = False,
) -> Any:
    """Returns the result, and with `return_lse` also each softmax's log-sum-exp as [batch, heads, queries].

    `k` and `v` may have fewer heads than `q`. `bias` broadcasts to [batch, heads, queries, keys], and is added after
    `soft_cap`. `key` is the JAX random key of `dropout`.
    """
    check = Checks("attention")
    for name, tensor in (("q", q), ("k", k)):
        check.require(jnp.ndim(tensor) == 4, f"{name} has {jnp.ndim(tensor)} axes, it must have 4")
    batch, queries, heads, size = q.shape
    if bias is not None:
        bias = over_scores("attention", "bias", bias, (batch, heads, queries, k.shape[1]))
    bits = jax.random.bits(key, (4,), jnp.uint32) if dropout and key is not None else None
    tensors = {"q": q, "k": k, "v": v, "bias": bias, "alibi_slopes": alibi_slopes, "sinks": sinks, "key": bits}
    tensors |= {"query_starts": query_starts, "query_lengths": query_lengths}
    tensors |= {"key_starts": key_starts, "key_lengths": key_lengths}
    options = {"scale": max(size, 1) ** -0.5 if scale is None else scale, "soft_cap": soft_cap, "dropout": dropout}
    options |= window_options("attention", causal, window, bottom_right)
    out, lse = differentiable(_forward, _backward, tensors, options)
    return (out, lse) if return_lse else out
