import re

import fusedops_torch as fo
import pytest

from .compare import BF16, F16, F32, leaf

# Each takes a function that makes tensors, and leads to an error that says the key.
CALLS = {
    "rms_norm: x is float64, it must be bfloat16, float16 or float32": lambda t: fo.rms_norm(t(2, 8).double()),
    "rms_norm: weight has the shape (7,), it must have (8,)": lambda t: fo.rms_norm(t(2, 8), t(7)),
    "layer_norm: x has 0 axes": lambda t: fo.layer_norm(t()),
    "weight is on meta, but x is on": lambda t: fo.rms_norm(t(2, 8), t(8).to("meta")),
    "for tensor, call quantize": lambda t: fo.rms_norm(t(2, 8), scaling="tensor"),
    "LayerNorm: x has the shape (8, 2), it must end in (2, 8)": lambda t: fo.LayerNorm((2, 8))(t(8, 2)),
    "quantize: scaling is 'fp8', it must be 'delayed'": lambda t: fo.quantize(t(2, 8), "fp8"),
    "delayed scaling takes its multiplier": lambda t: fo.quantize(t(2, 8), "delayed"),
    "only delayed scaling takes a multiplier": lambda t: fo.quantize(t(2, 8), "tensor", multiplier=t().float()),
    "the element of row is 'e2m1'": lambda t: fo.quantize(t(2, 8), "row", "e2m1"),
    "activate: function is 'tanh', it must be 'gelu'": lambda t: fo.activate(t(8), "tanh"),
    "the last axis holds both halves, so it must be even": lambda t: fo.swiglu(t(2, 7)),
    "mask has the shape (3, 8), it must broadcast to (1, 8)": lambda t: fo.softmax(t(1, 8), mask=t(3, 8)),
    "each side must be None or at least 0": lambda t: fo.softmax(t(2, 8), window=(-2, 0)),
    "cos and sin get no gradient": lambda t: fo.rope(t(1, 2, 1, 8), None, t(2, 4), t(2, 4)),
    "labels is bfloat16, it must be int32 or int64": lambda t: fo.cross_entropy(t(2, 8), t(2)),
    "ignore_index must be within": lambda t: fo.cross_entropy(t(2, 8), t(2).long(), ignore_index=2**63 - 1),
    "reduction is 'max'": lambda t: fo.cross_entropy(t(2, 8), t(2).long(), reduction="max"),
    "with the reduction 'none' it has no gradient": lambda t: fo.linear_cross_entropy(
        t(2, 8), t(5, 8), t(2).long(), reduction="none"
    ),
    "q, k and v must be [batch, tokens, heads, size]": lambda t: fo.attention(*[t(2, 8)] * 3),
    "attention: q is float32, it must be bfloat16 or float16": lambda t: fo.attention(*[t(1, 2, 1, 8).float()] * 3),
    "key_lengths has the shape (0,)": lambda t: fo.attention(*[t(1, 2, 1, 8)] * 3, key_lengths=t(0).int()),
    "query_starts is empty": lambda t: fo.attention(*[t(1, 2, 1, 8)] * 3, query_starts=t(0).int()),
    "alibi_slopes get no gradient": lambda t: fo.attention(*[t(1, 2, 1, 8)] * 3, alibi_slopes=t(1)),
    "they must be [..., in] and [out, in]": lambda t: fo.fp8_linear(t(2, 8), t(8, 2)),
    "it must have block_1x128": lambda t: fo.fp8_linear(fo.quantize(t(2, 8), "nvfp4_1x16"), t(2, 8)),
    "top_k must be from 1 to the number of experts": lambda t: fo.moe_router(t(2, 3), 4),
    "router_weight has the shape (3, 8) and up_weight (2, 8, 8)": lambda t: fo.moe(
        t(2, 8), t(3, 8).float(), t(2, 8, 8), t(2, 8, 4), 1
    ),
    "twice [..., top_k]": lambda t: fo.moe_experts(t(2, 8), t(3, 1).int(), t(3, 1), t(1, 8, 8), t(1, 8, 4)),
}


@pytest.mark.parametrize("message", CALLS)
def test_bad_input_is_named(device, message):
    with pytest.raises((ValueError, TypeError), match="fusedops: .*" + re.escape(message)):
        CALLS[message](lambda *shape: leaf(device, BF16, *shape))


def test_the_librarys_own_errors_come_through(device):
    with pytest.raises(RuntimeError, match=r"fusedops: rms_norm: .*eps"):
        fo.rms_norm(leaf(device, F16, 2, 8), eps=-1.0)
    with pytest.raises(RuntimeError, match=r"fusedops: attention: .*\bk\b"):
        fo.attention(*(leaf(device, BF16, 1, 2, heads, 8) for heads in (3, 2, 2)))


def test_a_changed_input_is_noticed_in_backward(device):
    x = leaf(device, F32, 2, 8) * 2
    y = fo.layer_norm(x)
    x += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()
