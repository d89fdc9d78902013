import math
from functools import partial

import fusedops_torch as fo
import pytest
import torch
import torch.nn.functional as F

from .compare import BF16, F16, F32, assert_matches, leaf, within_roundings
from .formulas import outside_window

# The probabilities, the output, the scores' gradient and the gradient itself.
matches_in_bf16 = partial(assert_matches, check=within_roundings(4, BF16))


def scores_of(q, k, scale):
    return scale * torch.einsum("bqhd,bkhd->bhqk", q, k.repeat_interleave(q.shape[2] // k.shape[2], 2))


def mixed(probabilities, v):
    return torch.einsum("bhqk,bkhd->bqhd", probabilities, v.repeat_interleave(probabilities.shape[1] // v.shape[2], 2))


def pytorchs(q, k, v, visible=None):
    heads_first = (each.transpose(1, 2) for each in (q, k, v))
    return F.scaled_dot_product_attention(*heads_first, visible, enable_gqa=True).transpose(1, 2)


@pytest.mark.parametrize(
    "window", [{}, {"causal": True}, {"causal": True, "bottom_right": True}, {"window": (2, 1)}], ids=str
)
def test_windows_with_shared_and_strided_heads(device, window):
    visible = ~outside_window(7, 11, device, **window)
    matches_in_bf16(
        partial(fo.attention, **window),
        partial(pytorchs, visible=visible),
        leaf(device, BF16, 2, 2, 7, 24).transpose(1, 2),
        leaf(device, BF16, 2, 11, 1, 48)[..., 24:],
        leaf(device, BF16, 2, 11, 1, 32)[..., ::2],
    )


@pytest.mark.parametrize("used", [slice(2), 1], ids=["both", "only lse"])
def test_sinks_and_the_log_sum_exp(device, used):
    def reference(q, k, v, sinks):
        scores = torch.cat((scores_of(q, k, 0.4), sinks[:, None, None].expand(1, 2, 5, 1)), -1)
        return (mixed(scores.softmax(-1)[..., :-1], v), scores.logsumexp(-1) + 0 * v.sum())[used]

    matches_in_bf16(
        lambda q, k, v, sinks: fo.attention(q, k, v, scale=0.4, sinks=sinks, return_lse=True)[used],
        reference,
        *(leaf(device, BF16, 1, 5, 2, 16) for _ in range(3)),
        leaf(device, BF16, 2),
    )


def test_packed_queries_and_padded_keys(device):
    integers = partial(torch.tensor, dtype=torch.int32, device=device)

    def reference(q, k, v):
        first, second = pytorchs(q[:, :3], k[:1, :6], v[:1, :6]), pytorchs(q[:, 3:7], k[1:, :2], v[1:, :2])
        return torch.cat((first, second, torch.zeros_like(q[:, 7:])), 1)

    matches_in_bf16(
        partial(fo.attention, query_starts=integers([0, 3, 7]), key_lengths=integers([6, 2])),
        reference,
        *(leaf(device, BF16, *shape, 1, 16) for shape in ((1, 9), (2, 6), (2, 6))),
    )


def test_padded_queries_and_packed_keys(device):
    integers = partial(torch.tensor, dtype=torch.int32, device=device)

    def reference(q, k, v):
        first, second = pytorchs(q[:1], k[:, :3], v[:, :3]), pytorchs(q[1:, :2], k[:, 3:], v[:, 3:])
        return torch.cat((first, F.pad(second, (0, 0, 0, 0, 0, 2))))

    matches_in_bf16(
        partial(fo.attention, query_lengths=integers([4, 2]), key_starts=integers([0, 3, 7])),
        reference,
        *(leaf(device, BF16, *shape, 1, 16) for shape in ((2, 4), (1, 7), (1, 7))),
    )


@pytest.mark.parametrize(("batch", "queries", "keys"), [(0, 3, 3), (1, 0, 3), (1, 3, 0)])
def test_empty(device, batch, queries, keys):
    inputs = [leaf(device, BF16, batch, tokens, 1, 8) for tokens in (queries, keys, keys)]
    out = fo.attention(*inputs)
    assert out.shape == inputs[0].shape
    assert not any(each.any() for each in (out, *torch.autograd.grad(out.sum(), inputs)))


@pytest.mark.parametrize("bias_shape", [(2, 2, 9, 16), (9, 16), (2, 1, 1, 16)])
def test_all_rules_together(device, bias_shape):
    slopes, dropout = torch.tensor([0.1, 0.05], device=device), 0.25
    q, k, v = (leaf(device, F16, 2, tokens, 2, 16) for tokens in (9, 16, 16))
    bias = leaf(device, F32, *bias_shape)

    def fused(q, k, v, bias, seed=1):
        torch.manual_seed(seed)
        return fo.attention(q, k, v, bias=bias, alibi_slopes=slopes, soft_cap=2.0, dropout=dropout)

    def kept_with(seed):
        """With the identity for values, the output is the probabilities after dropout."""
        identity = torch.eye(16, dtype=F16, device=device)[None, :, None].expand(v.shape)
        return fused(q, k, identity, torch.zeros_like(bias), seed).transpose(1, 2) != 0

    kept = kept_with(1)
    assert abs(kept.double().mean() - (1 - dropout)) < 5 * math.sqrt(dropout * (1 - dropout) / kept.numel())
    assert not torch.equal(kept, kept_with(2))

    def reference(q, k, v, bias):
        distance = (torch.arange(9, device=device)[:, None] - torch.arange(16, device=device)).abs()
        scores = 2 * (scores_of(q, k, 0.25) / 2).tanh() + bias - slopes[:, None, None] * distance
        return mixed(scores.softmax(-1) * kept / (1 - dropout), v)

    assert_matches(fused, reference, q, k, v, bias, check=within_roundings(4, F16))
