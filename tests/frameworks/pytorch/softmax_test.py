import math
import sys

import fusedops_torch as fo
import pytest
import torch

from .compare import BF16, F32, assert_matches, leaf, within_roundings
from .formulas import outside_window


@pytest.mark.parametrize(
    ("shape", "window"),
    [
        ((37,), {}),
        ((0, 5), {}),
        ((2, 0, 5), {"causal": True}),
        ((2, 5, 9), {"causal": True}),
        ((2, 1, 2, 5, 9), {"causal": True, "bottom_right": True, "window": (2, None)}),
        ((5, 9), {"window": (None, 2)}),
        ((5, 9), {"window": (sys.maxsize, sys.maxsize)}),
    ],
)
def test_windows(device, shape, window):
    hidden = outside_window(shape[-2], shape[-1], device, **window) if window else torch.tensor(False, device=device)
    assert_matches(
        lambda x: fo.softmax(x, scale=0.7, **window),
        lambda x: (0.7 * x).masked_fill(hidden, -math.inf).softmax(-1),
        leaf(device, F32, *shape[:-1], shape[-1] + 2)[..., 2:],
    )


@pytest.mark.parametrize(
    ("shape", "mask_shape"),
    [
        ((2, 3, 4, 7), (2, 1, 1, 7)),
        ((2, 3, 4, 7), (3, 4, 7)),
        ((4, 7), (4, 7)),
        ((7,), (7,)),
        ((2, 3, 2, 4, 7), (3, 1, 4, 7)),
        ((2, 3, 2, 4, 7), (7,)),
        ((0, 4, 7), (4, 7)),
    ],
)
def test_an_additive_mask_broadcasts_and_gets_its_gradient(device, shape, mask_shape):
    assert_matches(
        lambda x, mask: fo.softmax(x, scale=0.3, mask=mask),
        lambda x, mask: (0.3 * x + mask).softmax(-1),
        *(leaf(device, F32, *shape), leaf(device, F32, *mask_shape)),
    )


def test_true_hides_a_score(device):
    mask = (torch.arange(4 * 11, device=device).view(11, 4) % 3 == 0).T

    def finite(y):
        assert torch.equal(y.isneginf(), mask.expand(y.shape))
        return y.masked_fill(mask, 0)

    assert_matches(
        lambda x: finite(fo.log_softmax(x, mask=mask)),
        lambda x: finite(x.masked_fill(mask, -math.inf).log_softmax(-1)),
        leaf(device, BF16, 2, 4, 11),
        check_gradient=within_roundings(2, BF16),  # backward works from the rounded output
    )


def test_a_mask_of_whole_rows_leaves_them_without_gradient(device):
    x, mask = leaf(device, BF16, 2, 6), torch.tensor([[True], [False]], device=device)
    y = fo.log_softmax(x, mask=mask)
    y.backward(torch.randn_like(y))
    assert y[0].isneginf().all() and y[1].isfinite().all()
    assert not x.grad[0].any() and x.grad[1].any()
