import fusedops_torch as fo
import pytest
import torch

from .compare import BF16, assert_matches, assert_same_bits, leaf


def tables(device, pairs):
    """Halves of tables that list each entry twice."""
    angles = (7 * torch.rand(9, pairs)).repeat(1, 2).to(device)
    return angles.cos()[:, :pairs], angles.sin()[:, :pairs]


def rotated(x, cos, sin, positions, interleaved=False):
    pairs = cos.shape[1]
    turn = torch.complex(cos.double(), sin.double())[positions][..., None, :]
    a, b = (x[..., 0 : 2 * pairs : 2], x[..., 1 : 2 * pairs : 2]) if interleaved else x[..., : 2 * pairs].chunk(2, -1)
    z = torch.complex(a, b) * turn
    turned = torch.view_as_real(z).flatten(-2) if interleaved else torch.cat((z.real, z.imag), -1)
    return torch.cat((turned, x[..., 2 * pairs :]), -1)


@pytest.mark.parametrize("interleaved", [False, True])
@pytest.mark.parametrize(("batch", "tokens", "size", "pairs"), [(2, 5, 16, 8), (1, 3, 11, 3), (2, 0, 16, 8)])
def test_queries_and_keys(device, interleaved, batch, tokens, size, pairs):
    cos, sin = tables(device, pairs)
    positions = torch.arange(tokens, device=device)
    assert_matches(
        lambda q, k: fo.rope(q, k, cos, sin, interleaved=interleaved),
        lambda *both: tuple(rotated(each, cos, sin, positions, interleaved) for each in both),
        leaf(device, BF16, batch, 4, tokens, size).transpose(1, 2),
        leaf(device, BF16, batch, tokens, 6, size)[:, :, 4:],
    )


@pytest.mark.parametrize(("shape", "dtype"), [((2, 5), torch.int64), ((1, 5), torch.int64), ((5,), torch.int32)])
def test_positions(device, shape, dtype):
    cos, sin = tables(device, 4)
    positions = torch.randint(9, shape, dtype=dtype).to(device)
    assert_matches(
        lambda q: fo.rope(q, None, cos, sin, positions=positions),
        lambda q: rotated(q, cos, sin, positions),
        leaf(device, BF16, 2, 5, 3, 8),
    )


def test_packed_sequences(device):
    cos, sin = tables(device, 4)
    starts = torch.tensor([0, 2, 5], dtype=torch.int32, device=device)
    assert_matches(
        lambda q: fo.rope(q, None, cos, sin, starts=starts),
        lambda q: rotated(q, cos, sin, [0, 1, 0, 1, 2]),
        leaf(device, BF16, 1, 5, 3, 8),
    )


@pytest.mark.parametrize("used", [0, 1])
def test_one_output_is_unused(device, used):
    cos, sin = tables(device, 4)
    inputs = [leaf(device, BF16, 1, 5, heads, 8) for heads in (2, 1)]
    fo.rope(inputs[0], inputs[1], cos, sin)[used].sum().backward()
    (alone,) = torch.autograd.grad(fo.rope(inputs[used], None, cos, sin).sum(), inputs[used])
    assert_same_bits(inputs[used].grad, alone)
    assert inputs[1 - used].grad is None
