"""The ops in JAX's own terms."""

import jax
import jax.numpy as jnp
import numpy as np


def rms_norm(x, weight=1.0, eps=2.0**-23):
    return x * jax.lax.rsqrt(jnp.mean(x * x, -1, keepdims=True) + eps) * weight


def layer_norm(x, weight=1.0, bias=0.0, eps=1e-5):
    return rms_norm(x - x.mean(-1, keepdims=True), weight, eps) + bias


def as_bfloat16(x):
    """Rounded, with the gradient of the exact value."""
    return x + jax.lax.stop_gradient(jax.lax.reduce_precision(x, 8, 7) - x)


def swiglu(gate, up=None):
    if up is None:
        gate, up = gate[..., : gate.shape[-1] // 2], gate[..., gate.shape[-1] // 2 :]
    return jax.nn.silu(gate) * up


def distances(queries, keys, bottom_right=False):
    """From the key that each query faces to each key."""
    return np.arange(keys) - np.arange(queries)[:, None] - (keys - queries if bottom_right else 0)


def visible(queries, keys, causal=False, window=(None, None), bottom_right=False):
    left, right = (np.inf if side is None else side for side in window)
    ahead = distances(queries, keys, bottom_right)
    return (ahead >= -left) & (ahead <= (0 if causal else right))


def rope(x, cos, sin, positions, interleaved=False):
    pairs = cos.shape[1]
    first = np.arange(pairs) * (2 if interleaved else 1)
    second = first + (1 if interleaved else pairs)
    c, s = cos[positions][..., None, :], sin[positions][..., None, :]
    a, b = x[..., first], x[..., second]
    return x.at[..., first].set(a * c - b * s).at[..., second].set(b * c + a * s)


def cross_entropy(logits, labels, ignore_index=-100, reduction="mean", label_smoothing=0.0, z_loss=0.0, soft_cap=0.0):
    z = soft_cap * jnp.tanh(logits / soft_cap) if soft_cap else logits
    classes = z.shape[-1]
    target = (1 - label_smoothing) * jax.nn.one_hot(labels, classes) + label_smoothing / classes
    losses = z_loss * jax.nn.logsumexp(z, -1) ** 2 - (target * jax.nn.log_softmax(z)).sum(-1)
    counts = labels != ignore_index
    losses = jnp.where(counts, losses, 0)
    return losses if reduction == "none" else losses.sum() / (counts.sum() if reduction == "mean" else 1)


def attention(q, k, v, seen=True, scale=None, soft_cap=0.0, bias=0.0, sinks=None, kept=1.0):
    """-> out, lse. `seen`, `bias` and `kept` broadcast to [batch, heads, queries, keys]."""
    k, v = (jnp.repeat(each, q.shape[2] // k.shape[2], 2) for each in (k, v))
    scores = jnp.einsum("bshd,bthd->bhst", q, k) * (scale or q.shape[3] ** -0.5)
    scores = (soft_cap * jnp.tanh(scores / soft_cap) if soft_cap else scores) + bias
    weights = jnp.where(seen, jnp.exp(scores), 0)
    total = weights.sum(-1) + (0 if sinks is None else jnp.exp(sinks)[:, None])
    probabilities = weights / jnp.where(total == 0, 1, total)[..., None]
    return jnp.einsum("bhst,bthd->bshd", probabilities * kept, v), jnp.log(total)
