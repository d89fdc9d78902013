import fusedops_jax as fo
import jax
import numpy as np
import pytest

from . import formulas
from .compare import BF16, F32, assert_close, assert_matches, jit, normal, reference_values


@pytest.mark.parametrize("shape", [(2, 3, 37), (130,), (0, 8)])
def test_rms_norm(shape):
    assert_matches(fo.rms_norm, formulas.rms_norm, normal(F32, *shape), normal(F32, shape[-1]))


def test_a_zero_centered_weight_and_eps():
    assert_matches(
        lambda x, weight: fo.rms_norm(x, weight, 0.5, zero_centered_weight=True),
        lambda x, weight: formulas.rms_norm(x, 1 + weight, 0.5),
        *(normal(F32, 3, 9), normal(F32, 9)),
    )


def test_without_jit_or_a_weight():
    x = normal(F32, 3, 9, scale=1e-3)  # small enough for the default eps to count
    assert_close([fo.rms_norm(x)], [reference_values(formulas.rms_norm, x)])


@pytest.mark.parametrize("used", [slice(2), 0, 1], ids=["both", "y", "sum"])
def test_layer_norm_with_a_residual_and_float32_parameters(used):
    def reference(x, residual, weight, bias):
        total = formulas.as_bfloat16(x + residual)
        return (formulas.layer_norm(total, weight, bias), total)[used]

    assert_matches(
        lambda x, residual, weight, bias: fo.layer_norm(x, weight, bias, residual=residual)[used],
        reference,
        *(normal(BF16, 2, 3, 41), normal(BF16, 2, 3, 41), normal(F32, 41), normal(F32, 41)),
    )


def test_a_float32_bias_without_a_weight_gets_a_float32_sum():
    x = normal(BF16, 259, 4)  # bfloat16 does not hold 259

    def total(bias):
        return fo.layer_norm(x, None, bias, residual=x)[0].astype(F32).sum()

    np.testing.assert_array_equal(jit(jax.grad(total))(normal(F32, 4)), 259)
