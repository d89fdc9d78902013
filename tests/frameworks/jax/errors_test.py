import re

import fusedops_jax as fo
import jax
import numpy as np
import pytest

from .compare import BF16, F32
from .rope_test import COS, SIN

X, HEADS, LABELS = np.ones((2, 8), F32), np.ones((1, 3, 2, 8), BF16), np.zeros(2, np.int32)
HALVES = X.astype(BF16)


def gradient(function, value):
    return jax.grad(lambda each: function(each).astype(F32).sum())(value)


def softmax_within(window):
    return fo.softmax(X, window=window)


BAD_CALLS = {
    "rms_norm: weight has the shape (7,), it must have (8,)": lambda: fo.rms_norm(X, X[0, 1:]),
    "layer_norm: x is int32, it must be bfloat16, float16 or float32": lambda: fo.layer_norm(LABELS),
    "norm: eps is traced, it must be a Python float": lambda: jax.jit(fo.rms_norm)(X, None, 0.1),
    "for tensor, call quantize": lambda: fo.rms_norm(X, scaling="tensor"),
    "quantize: scaling is 'fp8', it must be 'delayed'": lambda: fo.quantize(X, "fp8"),
    "quantize: delayed scaling takes its multiplier": lambda: fo.quantize(X, "delayed"),
    "quantize: tensor scaling takes no multiplier": lambda: fo.quantize(X, "tensor", multiplier=2.0),
    "activate: function is 'tanh'": lambda: fo.activate(X, "tanh"),
    "softmax: mask has the shape (3, 8), which does not broadcast": lambda: fo.softmax(X, mask=np.ones((3, 8), bool)),
    "softmax: window is 4, it must be (left, right)": lambda: softmax_within(4),
    "softmax: window is (1.5, 0)": lambda: softmax_within((1.5, 0)),
    "each None or a Python int": lambda: jax.jit(softmax_within)((1, 0)),
    "attention: window is (-1, 0)": lambda: fo.attention(HEADS, HEADS, HEADS, window=(-1, 0)),
    "attention: q has 2 axes, it must have 4": lambda: fo.attention(X, HEADS, HEADS),
    "attention: dropout needs a key": lambda: fo.attention(HEADS, HEADS, HEADS, dropout=0.1),
    "rope: q has 3 tokens, the tables have 2 positions": lambda: fo.rope(HEADS, None, COS[:2], SIN[:2]),
    "rope: positions has the shape (2,)": lambda: fo.rope(HEADS, None, COS, SIN, positions=LABELS),
    "cross_entropy: reduction is 'max'": lambda: fo.cross_entropy(X, LABELS, reduction="max"),
    "fp8_linear: x has row scaling": lambda: fo.fp8_linear(fo.quantize(X, "row"), X),
    "fp8_linear: x has the shape (2, 8) and weight (8, 2)": lambda: fo.fp8_linear(X, X.T),
    "moe: router_weight has 2 experts, up_weight has 1": lambda: fo.moe(HALVES, HALVES, HEADS, HEADS, 1),
    "rope: cos gets no gradient": lambda: gradient(lambda cos: fo.rope(HEADS, None, cos, SIN), COS),
    "attention: alibi_slopes gets no gradient": lambda: gradient(
        lambda slopes: fo.attention(HEADS, HEADS, HEADS, alibi_slopes=slopes), X[0, :2]
    ),
    "with the reduction 'none' it has no gradient": lambda: gradient(
        lambda x: fo.linear_cross_entropy(x, HALVES, LABELS, reduction="none"), HALVES
    ),
    "has no second derivative": lambda: gradient(lambda x: gradient(fo.rms_norm, x), X),
}


@pytest.mark.parametrize("message", BAD_CALLS)
def test_tracing_names_the_mistake(message):
    with pytest.raises((ValueError, TypeError, NotImplementedError), match=re.escape(message)):
        jax.eval_shape(BAD_CALLS[message])


def test_what_the_kernel_refuses_becomes_an_error_of_xla():
    with pytest.raises((jax.errors.JaxRuntimeError, ValueError), match=r"fusedops: softmax: .*scale"):
        jax.block_until_ready(fo.softmax(X, scale=-1.0))
