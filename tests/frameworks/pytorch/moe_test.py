from functools import partial

import fusedops_torch as fo
import pytest
import torch
import torch.nn.functional as F

from . import formulas
from .compare import BF16, F32, assert_matches, leaf, within_roundings

EXPERTS, HIDDEN, INNER, TOP_K = 4, 24, 16, 2


def balance_loss(logits, probabilities, coefficient):
    logits, probabilities = logits.flatten(0, -2), probabilities.flatten(0, -2)
    tokens, experts = logits.shape
    counts = F.one_hot(logits.topk(TOP_K).indices, experts).sum((0, 1))
    return coefficient * experts / (TOP_K * tokens**2) * (counts * probabilities.sum(0)).sum()


def experts_reference(x, experts, weights, up_weight, down_weight):
    inner = formulas.swiglu(torch.einsum("...h,...kih->...ki", x, up_weight[experts]))
    return torch.einsum("...ki,...khi,...k->...h", inner, down_weight[experts], weights * (experts >= 0))


def expert_weights(device, dtype):
    """They are exact in bfloat16, so that casting them adds no error."""
    shapes = ((EXPERTS, 2 * INNER, HIDDEN), (EXPERTS, HIDDEN, INNER))
    return [leaf(device, BF16, *shape, scale=0.2).detach().to(dtype).requires_grad_() for shape in shapes]


@pytest.mark.parametrize("used", [slice(2), 0, 1], ids=["both", "only weights", "only the loss"])
def test_softmax_router(device, used):
    def fused(logits):
        experts, *results = fo.moe_router(logits, TOP_K, scaling_factor=2.5, aux_loss_coeff=0.1)
        assert torch.equal(experts, logits.topk(TOP_K).indices.int())
        return tuple(results)[used]

    def reference(logits):
        return (2.5 * logits.topk(TOP_K).values.softmax(-1), balance_loss(logits, logits.softmax(-1), 0.1))[used]

    assert_matches(fused, reference, leaf(device, F32, 2, 5, 7))


def test_sigmoid_router_with_a_bias_and_groups(device):
    logits, bias = leaf(device, F32, 9, 8), leaf(device, F32, 8, scale=0.3)
    ranks = (logits.sigmoid() + bias).view(9, 2, 4)
    losers = ranks.topk(TOP_K).values.sum(-1).argmin(-1)
    expected = ranks.masked_fill(F.one_hot(losers, 2).bool()[..., None], -9).view(9, 8).topk(TOP_K).indices

    def fused(logits):
        experts, weights, loss = fo.moe_router(logits, TOP_K, score="sigmoid", expert_bias=bias, groups=2)
        assert torch.equal(experts, expected.int()) and loss == 0
        return weights

    assert_matches(fused, lambda logits: F.normalize(logits.sigmoid().gather(1, expected), 1), logits)


@pytest.mark.parametrize(("rows", "sizes"), [(12, [5, 0, 7]), (12, [1, 2, 3]), (0, [0, 0, 0])])
def test_grouped_linear(device, rows, sizes):
    def reference(x, weight):
        parts = x.split([*sizes, rows - sum(sizes)])
        return torch.cat([part @ own.T for part, own in zip(parts, [*weight, 0 * weight[0]], strict=True)])

    group_sizes = torch.tensor(sizes, dtype=torch.int32, device=device)
    x, weight = leaf(device, BF16, rows, 24)[:, :21], leaf(device, BF16, 3, 13, 21)
    assert_matches(lambda x, weight: fo.grouped_linear(x, weight, group_sizes), reference, x, weight)


@pytest.mark.parametrize("tokens", [9, 0])
def test_experts_with_dropped_choices(device, tokens):
    experts = torch.randint(-1, EXPERTS, (tokens, TOP_K), dtype=torch.int32).to(device)
    assert_matches(
        lambda x, *others: fo.moe_experts(x, experts, *others),
        lambda x, *others: experts_reference(x, experts, *others),
        *(leaf(device, BF16, tokens, HIDDEN), leaf(device, F32, tokens, TOP_K), *expert_weights(device, BF16)),
        check=within_roundings(4, BF16),  # after each of two products, SwiGLU and the sum
    )


def test_layer_with_float32_parameters(device):
    def reference(x, router_weight, *others):
        logits = x @ router_weight.T
        best = logits.topk(TOP_K)
        y = experts_reference(x, best.indices, best.values.softmax(-1), *others)
        return y, balance_loss(logits, logits.softmax(-1), 0.1)

    y, _ = assert_matches(
        partial(fo.moe, top_k=TOP_K, aux_loss_coeff=0.1),
        reference,
        *(leaf(device, BF16, 2, 5, HIDDEN), leaf(device, F32, EXPERTS, HIDDEN, scale=0.2)),
        *expert_weights(device, F32),
        check=within_roundings(4, BF16),
    )
    assert y.dtype == BF16
