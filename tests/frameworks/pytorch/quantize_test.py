"""The reference follows docs/scaling.md, on the CPU and in float32, so codes and scales must match bit for bit."""

from functools import partial

import fusedops_torch as fo
import pytest
import torch
import torch.nn.functional as F

from . import formulas
from .compare import BF16, F16, F32, FLOAT32_NOISE, assert_rounded, assert_same_bits, leaf, values_and_gradients
from .formulas import ELEMENTS, block_amax, power_of_two_below

E2M1 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])
MULTIPLIER = 300.0
ROWS, COLS = 130, 133


def cast(x, element):
    """The codes as bytes, and their values."""
    if element != "e2m1":
        largest = torch.finfo(ELEMENTS[element]).max
        codes = x.clamp(-largest, largest).to(ELEMENTS[element])
        return codes.view(torch.uint8), codes.float()
    halfway = (E2M1[1:] + E2M1[:-1]) / 2
    down, up = (torch.bucketize(x.abs(), halfway, right=right) for right in (False, True))
    index = torch.where(down % 2 == 0, down, up)
    nibbles = F.pad(index + 8 * x.signbit(), (0, x.shape[1] % 2))
    return (nibbles[:, ::2] + 16 * nibbles[:, 1::2]).to(torch.uint8), E2M1[index].copysign(x)


def reference(x, scaling, element):
    """The codes, the scales, and the values that they stand for."""
    largest = torch.tensor(6.0 if element == "e2m1" else torch.finfo(ELEMENTS[element]).max)
    family, _, block = scaling.partition("_")
    height, width = map(int, block.split("x")) if block else (1 if family == "row" else len(x), x.shape[1])
    amax = block_amax(x, height, width)
    if family == "nvfp4":
        overall = torch.tensor(2688.0) / amax.max()
        scales = cast(amax * (overall * torch.tensor(1 / 6)), "e4m3")[1]
        multiplier, unit = 1 / (scales * (1 / overall)), amax.max().double() / 2688
    elif family == "mx":
        scales = (amax * (1 / largest)).double().log2().ceil().exp2().float()
        multiplier, unit = 1 / scales, 1.0
    else:
        multiplier = torch.full_like(x, MULTIPLIER) if family == "delayed" else largest / amax
        multiplier = power_of_two_below(multiplier) if family == "block" else multiplier
        scales, unit = 1 / multiplier, 1.0
    codes, values = cast(x * multiplier, element)
    stored = {
        "delayed": scales[0, 0],
        "tensor": scales[0, 0],
        "row": scales[:, 0],
        "block_128x128": scales[::128, ::128],
        "mx_32x1": scales[::32].T,
    }
    return codes, stored.get(scaling, scales[:, ::width]), values.double() * scales * unit


def varied(device, dtype):
    """Strided, with partial blocks, and with other magnitudes in each row and column."""
    x = torch.randn(ROWS, COLS + 3) * torch.rand(ROWS, 1).add(0.1) * torch.rand(COLS + 3).add(0.1)
    return x.to(device, dtype)[:, 3:].requires_grad_()


def multiplier_for(scaling, device):
    return torch.tensor(MULTIPLIER, device=device) if scaling == "delayed" else None


@pytest.mark.parametrize(
    ("scaling", "element", "dtype"),
    [
        ("delayed", "e4m3", F16),
        ("tensor", "e5m2", BF16),
        ("row", "e4m3_fnuz", F32),
        ("block_1x128", "e4m3", BF16),
        ("block_128x128", "e4m3", F32),
        ("mx_1x32", "e4m3", F16),
        ("mx_32x1", "e2m1", BF16),
        ("mx_32x32", "e5m2", F32),
        ("nvfp4_1x16", "e2m1", BF16),
        ("nvfp4_16x16", "e2m1", BF16),
    ],
)
def test_codes_and_scales(device, scaling, element, dtype):
    x = varied(device, dtype)
    q = fo.quantize(x, scaling, element, multiplier=multiplier_for(scaling, device))
    codes, scales, _ = reference(x.detach().float().cpu(), scaling, element)
    assert (q.scaling, q.element) == (scaling, element)
    assert_same_bits(q.codes.view(torch.uint8).cpu(), codes)
    assert_same_bits(q.scales.cpu().float(), scales)
    has_amax = scaling.startswith(("delayed", "tensor", "nvfp4"))
    assert_same_bits(q.amax, x.detach().abs().max().float() if has_amax else None)
    assert (q.stand_in.shape, q.stand_in.dtype) == (x.shape, dtype)
    assert q.stand_in.untyped_storage().nbytes() == dtype.itemsize


@pytest.mark.parametrize(("scaling", "dtype"), [("block_1x128", None), ("nvfp4_1x16", F32)])
def test_dequantize_passes_the_gradient_straight_through(device, scaling, dtype):
    x = varied(device, BF16)
    q = fo.quantize(x, scaling)
    y = fo.dequantize(q, dtype)
    assert y.dtype == (dtype or BF16)
    assert_rounded(y.cpu(), reference(x.detach().float().cpu(), scaling, q.element)[2])
    dy = torch.randn_like(y)
    y.backward(dy)
    assert_same_bits(x.grad, dy.bfloat16())


@pytest.mark.parametrize("shape", [(2, 3, 130), (130,), (0, 130), (2, 0)])
def test_leading_axes_are_rows(device, shape):
    x = leaf(device, BF16, *shape)
    q = fo.quantize(x, "block_1x128")
    assert q.scales.shape == (*shape[:-1], -(-shape[-1] // 128))
    y = fo.dequantize(q)
    assert y.shape == shape
    if x.numel():
        assert_rounded(y.view(-1, 130), formulas.through_fp8(x.view(-1, 130), 1, q.element))


def assert_quantizes(actual, exact):
    """e4m3 has three bits of mantissa, and its subnormals are spaced 2^-9 where the amax is above 2^6."""
    largest = exact.abs().max().item()
    torch.testing.assert_close(actual.double(), exact, rtol=2**-4, atol=(2**-16 + FLOAT32_NOISE) * largest)


def test_a_norm_quantizes_its_output(device):
    def norm(x, residual, weight, bias, scaling=None):
        y, total = fo.layer_norm(x, weight, bias, residual=residual, scaling=scaling)
        return fo.dequantize(y) if scaling else y, total

    cols = 652  # A block's scale gives a shorter row more lanes, which add its statistics in another order.
    inputs = [leaf(device, BF16, 3, cols) for _ in range(2)] + [leaf(device, F32, cols) for _ in range(2)]
    y, total, *gradients = values_and_gradients(partial(norm, scaling="block_1x128"), inputs)
    assert_quantizes(y, F.layer_norm(total.double(), (cols,), inputs[2].double(), inputs[3].double()))
    assert_same_bits([total, *gradients], values_and_gradients(norm, inputs)[1:])


def test_swiglu_quantizes_its_output(device):
    x = leaf(device, BF16, 3, 2 * 131)
    y, dx = values_and_gradients(lambda x: fo.dequantize(fo.swiglu(x, scaling="block_1x128")), [x])
    assert_quantizes(y, formulas.swiglu(x.double()))
    assert_same_bits(dx, values_and_gradients(fo.swiglu, [x])[1])


def test_an_activation_with_delayed_scaling_reports_its_amax(device):
    x, bias = leaf(device, F16, 5, 37), leaf(device, F32, 37)
    exact = F.gelu(x.double() + bias.double())
    multiplier = (200 / exact.abs().max()).detach().float()
    fo.activate(4 * x, "gelu", bias, scaling="delayed", multiplier=multiplier)  # must leave no larger amax behind
    q = fo.activate(x, "gelu", bias, scaling="delayed", multiplier=multiplier)
    assert_quantizes(q.codes.double() * q.scales, exact)
    assert_rounded(q.amax, exact.abs().max())
