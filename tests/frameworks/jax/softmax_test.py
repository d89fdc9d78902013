import sys

import fusedops_jax as fo
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from . import formulas
from .compare import BF16, F32, assert_matches, jit, normal


@pytest.mark.parametrize(
    ("shape", "window"),
    [
        ((2, 5, 9), {"causal": True}),
        ((2, 1, 2, 5, 9), {"window": (2, 1), "bottom_right": True}),
        ((5, 9), {"window": (1, sys.maxsize)}),
        ((0, 3, 5), {}),
    ],
)
def test_windows(shape, window):
    seen = formulas.visible(*shape[-2:], **window)
    assert_matches(
        lambda x: fo.softmax(x, scale=0.7, **window), lambda x: jax.nn.softmax(0.7 * x, where=seen), normal(F32, *shape)
    )


@pytest.mark.parametrize(
    ("shape", "mask_shape"), [((2, 3, 4, 7), (2, 1, 1, 7)), ((7,), (7,)), ((2, 3, 2, 4, 7), (3, 1, 4, 7))]
)
def test_an_additive_mask_broadcasts_and_gets_its_gradient(shape, mask_shape):
    assert_matches(
        lambda x, mask: fo.softmax(x, scale=0.3, mask=mask),
        lambda x, mask: jax.nn.softmax(0.3 * x + mask),
        *(normal(F32, *shape), normal(F32, *mask_shape)),
    )


def test_true_hides_a_score():
    mask = np.arange(4 * 11).reshape(4, 11) % 3 == 0
    assert_matches(
        lambda x: fo.log_softmax(x, mask=mask),
        lambda x: jnp.where(mask, -jnp.inf, jax.nn.log_softmax(x, where=~mask)),
        normal(BF16, 2, 4, 11),
        roundings=2,  # backward takes the exponential of the rounded result
    )


def test_a_mask_may_hide_whole_rows():
    y = np.asarray(jit(lambda x: fo.log_softmax(x, mask=np.array([[True], [False]])))(normal(BF16, 2, 6)), F32)
    assert np.isneginf(y[0]).all() and np.isfinite(y[1]).all()
