import functools
from typing import Any

import fusedops_jax as fo
import numpy as np
import pytest

from . import formulas
from .compare import BF16, assert_matches, indices, jit, normal, with_gradients

EXTRAS: dict[str, Any] = {"ignore_index": 3, "label_smoothing": 0.1, "z_loss": 0.01, "soft_cap": 2.0}


@pytest.mark.parametrize("options", [{}, {"reduction": "sum", **EXTRAS}, {"reduction": "none"}])
def test_cross_entropy(options):
    labels = indices(37, 2, 5)
    labels[0, 1] = options.get("ignore_index", -100)
    functions = (functools.partial(each, **options) for each in (fo.cross_entropy, formulas.cross_entropy))
    assert_matches(*functions, normal(BF16, 2, 5, 37, scale=2), labels)


@pytest.mark.parametrize("rows", [3, 0])
def test_a_mean_of_no_rows_is_nan_and_has_no_gradient(rows):
    loss, gradient = jit(with_gradients(fo.cross_entropy))(normal(BF16, rows, 5), np.full(rows, -100))
    assert np.isnan(loss) and not np.asarray(gradient).any()


def test_a_mean_counts_labels_that_come_as_a_list():
    labels: Any = [1, -100, 3]
    assert_matches(
        lambda logits: fo.cross_entropy(logits, labels),
        lambda logits: formulas.cross_entropy(logits, np.array(labels)),
        normal(BF16, 3, 5),
    )


def test_linear_cross_entropy():
    assert_matches(
        functools.partial(fo.linear_cross_entropy, **EXTRAS),
        lambda x, weight, labels: formulas.cross_entropy(formulas.as_bfloat16(x @ weight.T), labels, **EXTRAS),
        *(normal(BF16, 2, 5, 24), normal(BF16, 37, 24, scale=0.2), indices(37, 2, 5)),
        roundings=2,  # of the logits' gradient, and of dx before the upstream gradient multiplies it
    )
