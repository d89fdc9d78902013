"""On 4 CPU devices, results equal the unsharded ones, and the program communicates only what the rule asks for."""

import functools
import re
from typing import Any

import fusedops_jax as fo
import jax
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

from . import formulas
from .attention_test import qkv, with_all_rules
from .compare import BF16, F16, F32, assert_close, assert_same_bits, indices, jit, normal, upstream_for, with_gradients
from .moe_test import EXPERTS, WIDTH, expert_weights
from .quantize_test import FORMS, quantizing, varied
from .rope_test import COS, SIN

#: The mesh is 2 by 2, so this splits one dimension four ways.
ALL = ("x", "y")
NOTHING, SUMS = set[str](), {"all-reduce"}


@pytest.fixture(autouse=True)
def on_the_cpu():
    with jax.default_device(jax.devices("cpu")[0]):
        try:
            fo.rms_norm(np.ones((1, 1), F32))
        except fo.BuildError as error:
            if jax.default_backend() == "cpu" or "Boost.Context" not in str(error):
                raise
            pytest.skip("the host back end needs Boost.Context")
        yield


def mesh_of(kind=AxisType.Auto, **sizes):
    sizes = sizes or {"x": 2, "y": 2}
    devices = np.reshape(jax.devices("cpu"), list(sizes.values()))
    return jax.sharding.Mesh(devices, tuple(sizes), axis_types=(kind,) * len(sizes))


def sharded(function, inputs, specs, mesh=None):
    """Its results, and the collectives of its program. Inputs after the last spec are replicated."""
    mesh = mesh or mesh_of()
    specs = [*specs, *[P()] * (len(inputs) - len(specs))]
    placed = [jax.device_put(each, NamedSharding(mesh, spec)) for each, spec in zip(inputs, specs, strict=True)]
    with jax.set_mesh(mesh):
        program = jit(function).lower(*placed).compile()
    pattern = r" (all-gather|all-reduce|all-to-all|collective-permute|reduce-scatter)(?:-start)?\("
    return program(*placed), set(re.findall(pattern, program.as_text()))


def sharded_upstream(result):
    """It depends on the result, as in a model. From a constant, a backward pass might run whole on each device."""
    return jax.numpy.where(result == np.inf, result, upstream_for(result))


def assert_partitions(function, inputs, *layouts, roundings=0, mesh=None):
    """A layout is the inputs' specs, and all collectives that both passes need. None is a gather, among others."""
    expected = jit(with_gradients(function))(*inputs)
    for specs, needed in layouts:
        actual, collectives = sharded(with_gradients(function, sharded_upstream), inputs, specs, mesh)
        assert_close(actual, expected, roundings, inputs[0].dtype)
        assert "all-gather" in collectives if needed is None else collectives == needed, (specs, collectives)


def test_a_norm_splits_its_rows_and_sums_the_parameters_gradients():
    assert_partitions(
        lambda x, residual, weight, bias: fo.layer_norm(x, weight, bias, residual=residual),
        [normal(BF16, 4, 4, 12), normal(BF16, 4, 4, 12), normal(F32, 12), normal(F32, 12)],
        *(([spec, spec], SUMS) for spec in (P(ALL), P(None, ALL), P("y", "x"))),
    )


def test_a_norm_gathers_its_columns():
    assert_partitions(fo.rms_norm, [normal(F32, 4, 12), normal(F32, 12)], ([P("x", "y"), P("y")], None))


def test_a_norm_that_quantizes():
    def norm(x, weight):
        return fo.dequantize(fo.layer_norm(x, weight, residual=x, scaling="block_1x128")[0])

    assert_partitions(norm, [normal(BF16, 2, 2, 130), normal(F32, 130)], ([P("x", "y")], SUMS))


@pytest.mark.parametrize(("scaling", "element", "dtype"), FORMS)
def test_quantizing_splits_between_blocks(scaling, element, dtype):
    side = 256 if "128" in scaling else 64
    x, function = varied(dtype, side if scaling != "block_1x128" else 4, side), quantizing(scaling, element)
    actual, collectives = sharded(function, [x], [P(ALL) if scaling == "row" else P("x", "y")])
    assert_same_bits(actual, jit(function)(x))
    assert collectives == (NOTHING if actual.amax is None else SUMS)


@pytest.mark.parametrize(("form", "cols"), [(FORMS[2], 64), (FORMS[3], 256), (FORMS[5], 72)], ids=["row", "cut", "odd"])
def test_a_shard_never_cuts_a_scale_block(form, cols):
    scaling, element, dtype = form
    x, function = varied(dtype, 3, cols), quantizing(scaling, element)
    actual, collectives = sharded(function, [x], [P(None, ALL)])
    assert_same_bits(actual, jit(function)(x))
    assert "all-gather" in collectives


@pytest.mark.parametrize("row", [0, 3])
def test_a_nan_on_one_device_reaches_the_amax(row):
    x = normal(F16, 4, 8)
    x[row, 1] = np.nan
    assert np.isnan(sharded(quantizing("delayed", "e4m3"), [x], [P(ALL)])[0].amax)


def test_dequantizing_fp4():
    def round_trip(x):
        return fo.dequantize(fo.quantize(x, "nvfp4_1x16"), F32)

    assert_partitions(round_trip, [varied(BF16, 2, 64)], ([P("x", "y")], SUMS))


def test_softmax_with_a_mask():
    assert_partitions(
        lambda x, mask: fo.softmax(x, mask=mask),
        [normal(F32, 4, 4, 4, 8), normal(F32, 4, 1, 1, 8)],
        ([P(ALL), P(ALL)], NOTHING),
        ([P(None, "x", "y")], SUMS),
        ([P(None, None, None, ALL)], None),
    )


def test_a_causal_softmax_moves_its_window_to_each_shard():
    assert_partitions(lambda x: fo.softmax(x, causal=True), [normal(F32, 2, 8, 8)], ([P(None, ("y", "x"))], NOTHING))


def test_a_sliding_window_gathers_its_queries():
    assert_partitions(lambda x: fo.softmax(x, window=(2, 0)), [normal(F32, 2, 8, 8)], ([P("x", "y")], None))


#: Each of 4 devices rounds its part of dk and dv, and so does the sum. The unsharded call is rounded too.
ROUNDINGS_OF_A_SUM = 3


def test_attention_by_data_sequence_and_heads():
    heads = P(None, None, ALL)
    assert_partitions(
        lambda q, k, v, sinks: fo.attention(q, k, v, causal=True, sinks=sinks, return_lse=True),
        [*qkv(BF16, 4, 8, 8, heads=4, key_heads=4), normal(F32, 4)],
        ([P(ALL)] * 3, SUMS),
        ([P(None, ALL)], SUMS),
        ([heads, heads, heads, P(ALL)], NOTHING),
        ([P("x", "y")] * 3, None),  # the keys
        roundings=ROUNDINGS_OF_A_SUM,
    )


def test_attention_with_one_head_of_keys_sums_their_gradients():
    layout = ([P(None, None, ALL)], SUMS)
    assert_partitions(fo.attention, qkv(BF16, 1, 4, 4, heads=4), layout, roundings=ROUNDINGS_OF_A_SUM)


def test_two_heads_of_keys_are_split_by_half_an_axis():
    inputs, specs, mesh = qkv(BF16, 1, 4, 4, heads=4, key_heads=2), [P(None, None, "x")], mesh_of(x=4)
    assert sharded(fo.attention, inputs, specs, mesh)[1] == NOTHING
    # A program cannot return arrays that are split so, and gathers dk and dv at its end.
    assert_partitions(fo.attention, inputs, (specs, None), roundings=ROUNDINGS_OF_A_SUM, mesh=mesh)


def test_attention_splits_lengths_with_the_batch():
    assert_partitions(
        lambda q, k, v, lengths: fo.attention(q, k, v, key_lengths=lengths),
        [*qkv(BF16, 4, 3, 5, heads=1), np.array([5, 1, 3, 2], np.int32)],
        ([P(ALL)] * 4, NOTHING),
    )


def test_dropout_draws_the_unsharded_mask_and_a_shared_bias_is_summed():
    assert_partitions(
        with_all_rules,
        [*qkv(F16, 4, 4, 8), normal(F32, 2, 4, 8)],
        ([P(ALL)] * 3, SUMS),
    )


def test_activations():
    def mlp(x, bias, packed):
        return fo.activate(x, "gelu", bias), fo.swiglu(packed), fo.swiglu(packed, packed)

    inputs = [normal(F16, 4, 8), normal(F32, 8), normal(BF16, 4, 8)]
    assert_partitions(mlp, inputs, ([P("x", "y"), P("y"), P(ALL)], SUMS), ([P(), P(), P("x", "y")], None))


def test_rope_counts_from_each_shard_first_token():
    assert_partitions(
        lambda q, k: fo.rope(q, k, COS, SIN), qkv(BF16, 2, 8, 8, 4, 2)[:2], ([P(None, "x", "y")] * 2, NOTHING)
    )


def test_a_mean_cross_entropy_counts_the_labels_of_all_devices():
    labels = indices(9, 2, 4)
    labels[0, :3] = -100
    assert_partitions(fo.cross_entropy, [normal(BF16, 2, 4, 9), labels], ([P("x", "y")] * 2, SUMS))


def test_ops_without_a_rule_gather():
    def layers(x, weight, *experts):
        return fo.fp8_linear(x, weight), fo.moe_experts(x, np.arange(4)[:, None], np.ones((4, 1), F32), *experts)

    inputs = [normal(BF16, 4, WIDTH), normal(F32, EXPERTS, WIDTH), *expert_weights()]
    specs = [P("x", "y"), P("y"), P(ALL), P(ALL)]
    assert_partitions(layers, inputs, (specs, None))
    assert_close(sharded(layers, inputs, specs, mesh_of(AxisType.Explicit))[0], jit(layers)(*inputs))


def test_under_vmap_and_scan():
    def stack(x, weights):
        return jax.lax.scan(lambda x, weight: (jax.vmap(fo.rms_norm, (0, None))(x, weight), None), x, weights)[0]

    assert_partitions(stack, [normal(F32, 2, 2, 9), normal(F32, 2, 9)], ([P("x", "y")], SUMS))


@pytest.mark.parametrize(("manual", "check_vma"), [(ALL, True), (ALL, False), (("x",), True)])
def test_shard_map_sums_the_gradient_of_a_shared_weight(manual, check_vma):
    specs = {"in_specs": (P(manual), P()), "out_specs": P(manual)}
    mapped = jax.shard_map(fo.rms_norm, **specs, axis_names=set(manual), check_vma=check_vma)
    inputs = [normal(F32, 4, 9), normal(F32, 9)]
    actual, collectives = sharded(with_gradients(mapped), inputs, [P(ALL)])
    assert_close(actual, jit(with_gradients(formulas.rms_norm))(*inputs))
    assert manual != ALL or collectives == SUMS


def test_explicit_axes_follow_the_same_rules():
    def loss(x, norm_weight, weight, labels):
        q, _ = fo.layer_norm(x, norm_weight, residual=x, scaling="block_1x128")
        heads = fo.dequantize(q).reshape(2, 4, 1, 16)
        logits = fo.attention(fo.rope(heads, None, COS, SIN), heads, heads, causal=True)[:, :, 0]
        assert jax.typeof(logits).sharding == jax.typeof(x).sharding
        return fo.cross_entropy(logits, labels) + fo.fp8_linear(q, weight).astype(F32).mean()

    inputs = [normal(BF16, 2, 4, 16), normal(F32, 16), normal(F32, 4, 16), indices(16, 2, 4)]
    both_passes = jax.value_and_grad(loss, (0, 1, 2))
    actual, _ = sharded(both_passes, inputs, [P("x", "y"), P(), P(), P("x", "y")], mesh_of(AxisType.Explicit))
    assert_close(jax.tree.leaves(actual), jax.tree.leaves(jit(both_passes)(*inputs)), ROUNDINGS_OF_A_SUM, BF16)


@pytest.mark.parametrize("norm", [fo.rms_norm, jax.vmap(jax.vmap(fo.rms_norm, (0, None)), (0, None))])
def test_explicit_axes_gather_nothing_where_the_rule_needs_nothing(norm):
    gradients = jax.grad(lambda *inputs: (norm(*inputs) ** 3).sum(), (0, 1))
    inputs = [normal(F32, 4, 2, 9), normal(F32, 9)]
    actual, collectives = sharded(gradients, inputs, [P("x", "y")], mesh_of(AxisType.Explicit))
    assert_close(actual, jit(gradients)(*inputs))
    assert collectives == SUMS


def test_a_vmap_that_loops_over_an_explicit_axis():
    gradients = jax.grad(lambda *inputs: (jax.vmap(fo.rms_norm)(*inputs) ** 3).sum(), (0, 1))
    inputs = [normal(F32, 2, 2, 9), normal(F32, 2, 9)]
    actual, _ = sharded(gradients, inputs, [P("x", "y"), P("x")], mesh_of(AxisType.Explicit))
    assert_close(actual, jit(gradients)(*inputs))


QUANTIZING_OPS: dict[str, Any] = {
    "norm": fo.layer_norm,
    "activation": lambda x, **mode: fo.activate(x, "gelu", **mode),
    "gated": lambda x, **mode: fo.swiglu(x, x, **mode),
    "packed": fo.swiglu,
}


@pytest.mark.parametrize("name", QUANTIZING_OPS)
@pytest.mark.parametrize("cols", [256, 70])
def test_every_quantized_result_has_a_rule_that_splits_its_rows(name, cols):
    """Explicit axes show that in the types, so no kernel is compiled."""
    mesh = mesh_of(AxisType.Explicit)
    x = jax.ShapeDtypeStruct((2, 2, cols), BF16, sharding=NamedSharding(mesh, P("x", "y")))
    modes: list[dict[str, Any]] = [{"scaling": each} for each in ("row", "block_1x128", "mx_1x32")]
    for mode in (*modes, {"scaling": "delayed", "multiplier": 2.0}, {"scaling": "mx_1x32", "element": "e2m1"}):
        with jax.set_mesh(mesh):
            q = jax.eval_shape(functools.partial(QUANTIZING_OPS[name], **mode), x)
        assert q.codes.sharding.spec == P("x", "y", None), mode
