"""A use of every operator, in forms that the other tests compile too. Each takes a device and a number of tokens."""

from functools import partial

import fusedops_torch as fo
import torch

from .compare import BF16, F16, F32, leaf


def fp8_block(device, tokens):
    def function(x, residual, weight, bias, up, down):
        y, total = fo.layer_norm(x, weight, bias, residual=residual, scaling="block_1x128")
        inner = fo.swiglu(fo.fp8_linear(y, up), scaling="block_1x128")
        return fo.fp8_linear(fo.dequantize(inner), down, bias), total

    activations = [leaf(device, BF16, 2, tokens, 24) for _ in range(2)]
    return function, activations + [leaf(device, F32, *shape) for shape in ((24,), (24,), (32, 24), (24, 16))]


def rows(device, tokens):
    def function(x, weight, bias, scores, mask, odd):
        y = fo.activate(fo.rms_norm(x, weight), "gelu", bias)
        probabilities = fo.softmax(scores, scale=0.5, mask=mask, causal=True)
        return y, probabilities, fo.dequantize(fo.quantize(odd, "nvfp4_1x16"), F32)

    return function, [
        *(leaf(device, F16, 19, tokens).T.detach().requires_grad_(), leaf(device, F16, 19), leaf(device, F32, 19)),
        *(leaf(device, F32, 2, tokens, tokens + 2), leaf(device, F32, tokens + 2), leaf(device, BF16, tokens, 21)),
    ]


def attention(device, tokens):
    cos, sin = torch.randn(2, 32, 4).to(device)

    def function(qkv):
        q, k, v = qkv.unbind(2)
        q, k = fo.rope(q, k, cos, sin)
        return fo.attention(q, k, v, causal=True, return_lse=True)

    return function, [leaf(device, BF16, 1, tokens, 3, 2, 8)]


def losses(device, tokens):
    def function(x, weight):
        labels = torch.arange(x.shape[0], device=x.device) % 11
        return fo.cross_entropy(x, labels, z_loss=0.01), fo.linear_cross_entropy(x, weight, labels)

    return function, [leaf(device, BF16, tokens, 24), leaf(device, BF16, 11, 24)]


def moe(device, tokens):
    inputs = [leaf(device, BF16, 2, tokens, 8), *(leaf(device, F32, 3, *shape) for shape in ((8,), (32, 8), (8, 16)))]
    return partial(fo.moe, top_k=2, aux_loss_coeff=0.1), inputs


SCENARIOS = [fp8_block, rows, attention, losses, moe]
