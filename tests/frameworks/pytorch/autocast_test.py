"""Under autocast each op gives what it does for inputs that were cast by hand."""

import fusedops_torch as fo
import pytest
import torch

from . import scenarios
from .compare import BF16, F32, assert_same_bits, leaf, values_and_gradients


def under_autocast(device, function):
    return torch.autocast(device.type, BF16)(function)


def ones(like, count, dtype):
    return torch.ones(count, dtype=dtype, device=like.device)


PRODUCTS = {
    "attention": (fo.attention, [(1, 3, 1, 8)] * 3),
    "linear_cross_entropy": (lambda x, w: fo.linear_cross_entropy(x, w, ones(x, 3, torch.int64)), [(3, 8), (5, 8)]),
    "grouped_linear": (lambda x, w: fo.grouped_linear(x, w, ones(x, 2, torch.int32)), [(2, 8), (2, 5, 8)]),
}


@pytest.mark.parametrize(("function", "shapes"), PRODUCTS.values(), ids=PRODUCTS)
def test_products_are_lowered(device, function, shapes):
    inputs = [leaf(device, F32, *shape) for shape in shapes]
    expected = values_and_gradients(lambda *inputs: function(*(each.bfloat16() for each in inputs)), inputs)
    assert_same_bits(values_and_gradients(under_autocast(device, function), inputs), expected)


def test_fp8_linear_writes_the_dtype_of_autocast(device):
    x = fo.quantize(leaf(device, BF16, 3, 16), "block_1x128")
    as_float32 = x._replace(stand_in=x.stand_in.float())
    weight = leaf(device, F32, 8, 16)
    assert_same_bits(under_autocast(device, fo.fp8_linear)(as_float32, weight), fo.fp8_linear(x, weight))


def test_the_router_stays_in_float32(device):
    layer, inputs = scenarios.moe(device, 5)
    assert_same_bits(values_and_gradients(under_autocast(device, layer), inputs), values_and_gradients(layer, inputs))


@pytest.mark.parametrize("dtype", [BF16, F32])
def test_other_ops_keep_their_dtype(device, dtype):
    def function(x, weight):
        return fo.layer_norm(x, weight, residual=x if dtype == BF16 else None)

    inputs = leaf(device, dtype, 3, 8), leaf(device, F32, 8)
    actual = values_and_gradients(under_autocast(device, function), inputs)
    assert (actual[0].dtype, actual[-1].dtype) == (dtype, F32)
    assert_same_bits(actual, values_and_gradients(function, inputs))


def test_a_float32_residual_stream_stays_float32():
    y, total = fo.rms_norm(leaf("meta", BF16, 3, 8), residual=leaf("meta", F32, 3, 8))
    assert y.dtype == total.dtype == F32
