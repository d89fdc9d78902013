import fusedops_jax as fo
import jax
import pytest

from . import formulas
from .compare import BF16, F16, F32, assert_matches, normal


@pytest.mark.parametrize("shape", [(2, 3, 37), (0, 5)])
def test_an_activation_with_a_float32_bias(shape):
    assert_matches(
        lambda x, bias: fo.activate(x, "gelu", bias),
        lambda x, bias: jax.nn.gelu(x + bias, approximate=False),
        *(normal(F16, *shape), normal(F32, shape[-1])),
    )


def test_gated_with_two_arrays():
    assert_matches(fo.gated, formulas.swiglu, normal(BF16, 2, 3, 19), normal(BF16, 2, 3, 19))


def test_swiglu_with_both_halves_in_one_array():
    assert_matches(fo.swiglu, formulas.swiglu, normal(BF16, 5, 2 * 19))
