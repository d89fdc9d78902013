import fusedops_torch as fo
import pytest
import torch
import torch.nn.functional as F

from .compare import BF16, F16, F32, assert_matches, assert_rounded, assert_same_bits, leaf

VIEWS = {
    "dense": lambda x: x,
    "strided rows": lambda x: x[..., 1:-2],
    "strided columns": lambda x: x[..., ::2],
    "transposed": lambda x: x.transpose(0, 1),
    "one row": lambda x: x[0, 0],
    "no rows": lambda x: x[:, :0],
}


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_rms_norm(device, view):
    x = view(leaf(device, F16, 2, 3, 40))
    weight = leaf(device, F16, x.shape[-1])
    assert_matches(lambda x, w: fo.rms_norm(x, w, 0.01), lambda x, w: F.rms_norm(x, w.shape, None, 0.01) * w, x, weight)


def test_default_eps_is_pytorchs(device):
    x = leaf(device, F16, 3, 24, scale=3e-4)
    torch.testing.assert_close(fo.rms_norm(x).cpu(), F.rms_norm(x.cpu(), (24,)))


def test_zero_centered_weight(device):
    assert_matches(
        lambda x, w: fo.rms_norm(x, w, 1e-5, zero_centered_weight=True),
        lambda x, w: F.rms_norm(x, w.shape, 1 + w, 1e-5),
        *(leaf(device, F16, 3, 33), leaf(device, F16, 33)),
    )


@pytest.mark.parametrize("used", [slice(2), 0], ids=["both", "only y"])
def test_layer_norm_with_residual_and_float32_parameters(device, used):
    def reference(x, residual, weight, bias):
        total = x + residual
        total = total + (total.bfloat16() - total).detach()  # it is normalized as rounded
        return (F.layer_norm(total, (37,), weight, bias), total)[used]

    inputs = [leaf(device, BF16, 2, 3, 37) for _ in range(2)] + [leaf(device, F32, 37) for _ in range(2)]
    results = assert_matches(lambda x, r, w, b: fo.layer_norm(x, w, b, residual=r)[used], reference, *inputs)
    assert all(each.dtype == BF16 for each in results)


def test_only_the_sum_is_used(device):
    x, residual, weight = leaf(device, BF16, 3, 8), leaf(device, BF16, 3, 8), leaf(device, F32, 8)
    dsum = torch.randn_like(x)
    fo.layer_norm(x, weight, residual=residual)[1].backward(dsum)
    assert_same_bits([x.grad, residual.grad], [dsum, dsum])
    assert weight.grad is None


def test_a_float32_bias_without_a_weight_gets_a_float32_gradient(device):
    x, bias = leaf(device, BF16, 5, 16), leaf(device, F32, 16)
    dy = torch.randn_like(x)
    y, _ = fo.layer_norm(x, None, bias, residual=torch.zeros_like(x))
    y.backward(dy)
    assert_rounded(y, F.layer_norm(x.double(), (16,)) + bias.double())
    assert_rounded(bias.grad, dy.double().sum(0))


@pytest.mark.parametrize(
    ("name", "dtype", "options"),
    [
        ("LayerNorm", F32, {"normalized_shape": 19}),
        ("LayerNorm", F32, {"normalized_shape": (3, 19), "bias": False, "eps": 0.1}),
        ("LayerNorm", F32, {"normalized_shape": (2, 3, 19), "elementwise_affine": False}),
        ("RMSNorm", F16, {"normalized_shape": (3, 19)}),
        ("RMSNorm", F16, {"normalized_shape": 19, "elementwise_affine": False, "eps": 0.1}),
    ],
)
def test_modules_drop_in(device, name, dtype, options):
    stock, fused = (getattr(home, name)(**options, device=device, dtype=dtype) for home in (torch.nn, fo))
    assert isinstance(fused, type(stock))
    for parameter in stock.parameters():
        torch.nn.init.normal_(parameter)
    fused.load_state_dict(stock.state_dict())
    assert_same_bits(fused.state_dict(), stock.state_dict())
    names = list(stock.state_dict())

    def through(module):
        return lambda x, *own: torch.func.functional_call(module, dict(zip(names, own, strict=True)), x)

    assert_matches(through(fused), through(stock), leaf(device, dtype, 2, 3, 19), *fused.parameters())
