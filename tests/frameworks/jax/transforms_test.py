"""vmap, scan and remat, each compared with plain calls or with the same transform of JAX's own ops."""

import fusedops_jax as fo
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from . import formulas
from .attention_test import qkv, with_all_rules
from .compare import (
    BF16,
    F16,
    F32,
    assert_close,
    assert_matches,
    assert_same_bits,
    indices,
    jit,
    normal,
    with_gradients,
)
from .rope_test import COS, SIN


def stacked(make):
    return [np.stack(each) for each in zip(make(), make(), strict=True)]


def layer_norm(x, weight, bias):
    return fo.layer_norm(x, weight, bias, residual=x)


def round_trip(scaling, dtype=None):
    return lambda x: fo.dequantize(fo.quantize(x, scaling), dtype)


#: A function, what makes one example's arguments, how many of them are batched, and whether all examples share a call.
CASES = {
    "layer_norm": (layer_norm, lambda: [normal(BF16, 3, 9), normal(F32, 9), normal(F32, 9)], 1, True),
    "batched_weight": (fo.rms_norm, lambda: [normal(F32, 3, 9), normal(F32, 9)], 2, False),
    "swiglu": (fo.swiglu, lambda: [normal(BF16, 9), normal(BF16, 9)], 1, True),
    "block_scaling": (round_trip("block_1x128"), lambda: [normal(BF16, 130)], 1, True),
    "an_amax_each": (round_trip("nvfp4_1x16", F32), lambda: [normal(BF16, 2, 20)], 1, False),
    "causal_softmax": (lambda x: fo.softmax(x, causal=True), lambda: [normal(F32, 3, 5)], 1, True),
    "shared_mask": (lambda x, m: fo.softmax(x, mask=m), lambda: [normal(F32, 2, 2, 3, 5), normal(F32, 5)], 1, True),
    "batched_mask": (lambda m, x: fo.softmax(x, mask=m), lambda: [normal(F32, 5), normal(F32, 3, 5)], 1, True),
    "rope": (
        lambda positions, q: fo.rope(q, q, COS, SIN, positions=positions),
        lambda: [indices(12, 3), normal(BF16, 2, 3, 2, 6)],
        1,
        True,
    ),
    "cross_entropy": (fo.cross_entropy, lambda: [normal(BF16, 3, 9), indices(9, 3)], 2, True),
    "attention": (fo.attention, lambda: qkv(BF16, 2, 3, 5), 1, True),
    "dropout": (
        with_all_rules,
        lambda: [*qkv(F16, 1, 3, 5), normal(F32, 3, 5)],
        4,
        False,
    ),
    "fp8_linear": (fo.fp8_linear, lambda: [normal(BF16, 3, 16), normal(F32, 8, 16)], 1, False),
}


@pytest.mark.parametrize("name", CASES)
def test_vmap_of_both_passes_is_a_call_for_each_example(name):
    function, make, batched, shares_a_call = CASES[name]
    examples = stacked(make)
    axes = [0] * batched + [None] * (len(examples) - batched)
    inputs = [each if axis == 0 else each[0] for each, axis in zip(examples, axes, strict=True)]
    mapped = jit(jax.vmap(with_gradients(function), axes)).trace(*inputs)
    assert ("scan[" not in str(mapped.jaxpr)) == shares_a_call
    single = jit(with_gradients(function))
    each = [single(*(array[i] for array in inputs[:batched]), *inputs[batched:]) for i in range(2)]
    assert_close(mapped.lower().compile()(*inputs), [np.stack(both) for both in zip(*each, strict=True)])


def test_nested_vmap_over_inner_axes():
    def nested(norm):
        return jax.vmap(jax.vmap(norm, (1, None), 1), (2, 0))

    assert_matches(nested(fo.rms_norm), nested(formulas.rms_norm), normal(F32, 9, 3, 2), normal(F32, 2, 9))


def test_the_gradient_of_a_vmap_sums_over_its_examples():
    assert_matches(
        jax.vmap(lambda x, bias: fo.activate(x, "gelu", bias), (0, None)),
        lambda x, bias: jax.nn.gelu(x + bias, approximate=False),
        *(normal(F16, 3, 2, 9), normal(F32, 9)),
        roundings=1,  # dbias is summed from dx
    )


def test_scan_and_remat():
    def stack(norm):
        layer = jax.checkpoint(lambda x, weight: (x + jnp.tanh(norm(x, weight)), None))
        return lambda x, weights: jax.lax.scan(layer, x, weights)[0]

    assert_matches(stack(fo.rms_norm), stack(formulas.rms_norm), normal(F32, 3, 9), normal(F32, 2, 9))


def test_a_quantized_tensor_carries_its_gradient_through_scan_and_jit():
    def carried(x):
        q, _ = jax.lax.scan(lambda q, _: (q, None), fo.quantize(x, "block_1x128"), length=2)
        return jax.jit(fo.dequantize)(q)

    x = normal(BF16, 3, 9)
    assert_same_bits(*(jit(with_gradients(each))(x) for each in (carried, round_trip("block_1x128"))))
