from typing import Any

import fusedops_jax as fo
import jax
import numpy as np
import pytest

from . import formulas
from .compare import BF16, F16, F32, assert_matches, jit, normal

#: Of the probabilities, of the result that backward reads, and of the scores' gradients.
ROUNDINGS = 3


def qkv(dtype, batch, queries, keys, heads=2, key_heads=1, size=8):
    shapes = [(queries, heads), (keys, key_heads), (keys, key_heads)]
    return [normal(dtype, batch, *shape, size) for shape in shapes]


def test_causal_attention_is_jax_own():
    assert_matches(
        lambda q, k, v: fo.attention(q, k, v, causal=True),
        lambda q, k, v: jax.nn.dot_product_attention(q, k, v, is_causal=True),
        *qkv(BF16, 2, 19, 19, heads=4, key_heads=2, size=24),
        roundings=ROUNDINGS,
    )


def test_a_window_sinks_and_the_gradient_of_lse():
    window: dict[str, Any] = {"window": (3, 1), "bottom_right": True}
    assert_matches(
        lambda q, k, v, sinks: fo.attention(q, k, v, scale=0.5, sinks=sinks, return_lse=True, **window),
        lambda q, k, v, sinks: formulas.attention(q, k, v, formulas.visible(5, 9, **window), 0.5, sinks=sinks),
        *(*qkv(BF16, 2, 5, 9), normal(F32, 2)),
        roundings=ROUNDINGS,
    )


def test_lengths():
    query_lengths, key_lengths = np.array([[5, 2], [3, 7]], np.int32)
    seen = (np.arange(5) < query_lengths[:, None])[:, None, :, None] & (np.arange(7) < key_lengths[:, None, None, None])
    assert_matches(
        lambda q, k, v: fo.attention(q, k, v, query_lengths=query_lengths, key_lengths=key_lengths),
        lambda q, k, v: formulas.attention(q, k, v, seen)[0],
        *qkv(BF16, 2, 5, 7),
        roundings=ROUNDINGS,
    )


def test_packed_sequences():
    query_starts, key_starts = np.array([[0, 2, 6], [0, 5, 8]], np.int32)
    seen = (np.arange(6) < 2)[:, None] == (np.arange(8) < 5)
    assert_matches(
        lambda q, k, v: fo.attention(q, k, v, query_starts=query_starts, key_starts=key_starts),
        lambda q, k, v: formulas.attention(q, k, v, seen)[0],
        *qkv(BF16, 1, 6, 8),
        roundings=ROUNDINGS,
    )


@pytest.mark.parametrize(("queries", "keys"), [(0, 3), (3, 0)])
def test_no_tokens(queries, keys):
    assert_matches(fo.attention, lambda *inputs: formulas.attention(*inputs)[0], *qkv(BF16, 2, queries, keys))


SLOPES = np.array([0.25, 0.0625], F32)


def with_all_rules(q, k, v, bias, *, seed=1):
    key = jax.random.key(seed)
    return fo.attention(q, k, v, soft_cap=3.0, bias=bias, alibi_slopes=SLOPES, dropout=0.25, key=key)


@jit
def kept_by(seed):
    """With one-hot values, the result is the probabilities after dropout."""
    q, v = np.zeros((2, 16, 2, 8), F16), np.broadcast_to(np.eye(8, dtype=F16)[:, None], (2, 8, 1, 8))
    return with_all_rules(q, v, v, np.zeros(8, F32), seed=seed).transpose(0, 2, 1, 3) != 0


def test_each_key_drops_other_scores():
    first, second = (np.asarray(kept_by(seed)) for seed in (1, 2))
    deviation = (0.25 * 0.75 / first.size) ** 0.5
    assert abs(first.mean() - 0.75) < 4 * deviation
    assert (first != second).any() and (first[0] != first[1]).any()


@pytest.mark.parametrize("bias_shape", [(2, 16, 8), (2, 1, 1, 8)])
def test_soft_cap_bias_alibi_and_dropout(bias_shape):
    kept = np.asarray(kept_by(1), F32) / 0.75
    alibi = SLOPES[:, None, None] * np.abs(formulas.distances(16, 8))
    assert_matches(
        with_all_rules,
        lambda q, k, v, bias: formulas.attention(q, k, v, soft_cap=3.0, bias=bias - alibi, kept=kept)[0],
        *(*qkv(F16, 2, 16, 8), normal(F32, *bias_shape)),
        roundings=ROUNDINGS,
    )
