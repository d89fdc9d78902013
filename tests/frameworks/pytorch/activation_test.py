import fusedops_torch as fo
import pytest
import torch.nn.functional as F

from . import formulas
from .compare import BF16, F16, F32, assert_matches, leaf


@pytest.mark.parametrize("rows", [5, 0])
def test_activation_with_a_float32_bias(device, rows):
    x, bias = leaf(device, F16, 2, rows, 40)[..., 3:], leaf(device, F32, 37)
    assert_matches(lambda x, bias: fo.activate(x, "gelu", bias), lambda x, bias: F.gelu(x + bias), x, bias)


@pytest.mark.parametrize("shape", [(2, 3, 64), (3, 26), (2,), (0, 16), (3, 0)])
def test_packed_swiglu(device, shape):
    assert_matches(fo.swiglu, formulas.swiglu, leaf(device, BF16, *shape))


def test_gate_and_up_with_strides_of_their_own(device):
    gate, up = leaf(device, BF16, 5, 30)[:, :21], leaf(device, BF16, 21, 5).T
    assert_matches(fo.gated, lambda gate, up: F.silu(gate) * up, gate, up)
