import fusedops_torch as fo
import pytest
import torch

from .compare import BF16, F32, assert_rounded, leaf
from .formulas import through_fp8


def assert_product(actual, a, b, bias=0.0):
    """Hopper's FP8 instructions keep about 13 bits while they add up a block, and then the output is rounded."""
    exact = a @ b.T + bias
    bound = 2**-11 * (a.abs() @ b.abs().T) + torch.finfo(actual.dtype).eps / 2 * exact.abs()
    assert ((actual.reshape(exact.shape) - exact).abs() <= bound).all()


@pytest.mark.parametrize("quantized", [False, True], ids=["plain x", "quantized x"])
@pytest.mark.parametrize(("leading", "inputs", "outputs"), [((2, 72), 144, 32), ((5,), 37, 131)])
def test_all_three_products(device, quantized, leading, inputs, outputs):
    x = leaf(device, BF16, *leading, inputs)
    weight, bias = leaf(device, F32, outputs, inputs), leaf(device, F32, outputs)
    q = fo.quantize(x, "block_1x128")
    y = fo.fp8_linear(q if quantized else x, weight, bias)
    assert (y.shape, y.dtype) == ((*leading, outputs), BF16)
    dy = torch.randn_like(y)
    y.backward(dy)

    x_rows, dy_rows = x.view(-1, inputs), dy.view(-1, outputs)
    x8, weight8 = through_fp8(x_rows, 1, q.element), through_fp8(weight, 128, q.element)
    assert_product(y, x8, weight8, bias.bfloat16().double())
    assert_product(x.grad, through_fp8(dy_rows, 1, q.element), weight8.T)
    x_columns = (x8 if quantized else x_rows).T
    assert_product(weight.grad, through_fp8(dy_rows.T, 1, q.element), through_fp8(x_columns, 1, q.element))
    assert_rounded(bias.grad, dy_rows.double().sum(0))


def test_no_rows(device):
    x, weight = leaf(device, BF16, 0, 16), leaf(device, F32, 8, 16)
    y = fo.fp8_linear(x, weight)
    y.sum().backward()
    assert (y.shape, x.grad.shape) == ((0, 8), (0, 16))
    assert not weight.grad.any()
