import fusedops_jax as fo
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from . import formulas
from .compare import BF16, F16, F32, assert_close, assert_same_bits, jit, normal, reference_values, with_gradients

#: The scaling mode, the element and the input's dtype.
FORMS = [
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
]
FORMATS = {
    "e4m3": jnp.float8_e4m3fn,
    "e5m2": jnp.float8_e5m2,
    "e4m3_fnuz": jnp.float8_e4m3fnuz,
    "e2m1": jnp.float4_e2m1fn,
}
MULTIPLIER = 32.0


def quantizing(scaling, element):
    return lambda x: fo.quantize(x, scaling, element, multiplier=MULTIPLIER if scaling == "delayed" else None)


def codes_of(q):
    codes = np.asarray(q.codes)
    if q.element == "e2m1":
        codes = np.stack([codes & 15, codes >> 4], -1).reshape(len(codes), -1)[:, : q.shape[1]].view(FORMATS["e2m1"])
    assert codes.dtype == FORMATS[q.element]
    return codes.astype(np.float64)


def block_of(q):
    whole = {"delayed": q.shape, "tensor": q.shape, "row": (1, q.shape[1])}
    return whole.get(q.scaling) or tuple(map(int, q.scaling.partition("_")[2].split("x")))


def scales_of(q):
    """Each value's own, from the plain layout in docs/scaling.md."""
    height, width = block_of(q)
    rows, cols = np.indices(q.shape)
    scales = np.asarray(q.scales).astype(np.float64)
    if q.scaling == "mx_32x1":
        return scales[cols, rows // height]
    lines = rows if q.scaling in ("mx_32x32", "nvfp4_16x16") else rows // height
    overall = float(q.amax) / 2688 if q.scaling.startswith("nvfp4") else 1
    return scales.reshape(lines.max() + 1, -1)[lines, cols // width] * overall


def assert_quantizes(q, x):
    """Each code is the nearest one, and unless its scale is given, each block uses the upper half of the format."""
    format_ = jnp.finfo(FORMATS[q.element])
    scaled = np.asarray(x, np.float64) / scales_of(q)
    largest = float(format_.max)
    step = float(format_.eps) * 2 ** np.floor(np.log2(np.maximum(np.abs(scaled), float(format_.smallest_normal))))
    assert (np.abs(codes_of(q) - scaled.clip(-largest, largest)) <= step / 2 + 2.0**-20 * np.abs(scaled)).all()
    amax = np.abs(scaled)
    for axis, size in enumerate(block_of(q)):
        amax = np.maximum.reduceat(amax, np.arange(0, q.shape[axis], size), axis)
    assert amax.max() <= largest * (1 + 2**-4)  # NVFP4 rounds its scales to e4m3
    assert q.scaling == "delayed" or amax.min() >= largest / 2


def varied(dtype, rows, cols):
    """With other magnitudes in each row and column."""
    return (normal(F32, rows, cols) * np.geomspace(0.1, 1, rows)[:, None] * np.geomspace(2, 0.2, cols)).astype(dtype)


@pytest.mark.parametrize(("scaling", "element", "dtype"), FORMS)
def test_codes_scales_and_amax(scaling, element, dtype):
    x = varied(dtype, 130, 133)
    q = jit(quantizing(scaling, element))(x)
    assert (q.scaling, q.element, q.shape, q.dtype) == (scaling, element, x.shape, dtype)
    assert_quantizes(q, x)
    has_amax = scaling.startswith(("delayed", "tensor", "nvfp4"))
    assert_same_bits(q.amax, np.asarray(np.abs(x).max(), F32) if has_amax else None)


def test_subnormal_scales_survive_xla_flushing_them():
    x = (varied(F32, 32, 32) * 2.0**-125).astype(F32)
    q = jit(quantizing("mx_32x32", "e5m2"))(x)
    np.testing.assert_allclose(codes_of(q) * scales_of(q), x.astype(np.float64), rtol=2**-3, atol=2.0**-144)


def test_a_tensor_without_values_has_the_scale_one():
    q = jit(quantizing("tensor", "e5m2"))(normal(BF16, 0, 5))
    assert (q.codes.shape, float(q.scales), float(q.amax)) == ((0, 5), 1, 0)


@pytest.mark.parametrize(("scaling", "dtype"), [("block_1x128", None), ("nvfp4_1x16", F32)])
def test_dequantize_passes_the_gradient_straight_through(scaling, dtype):
    x, dy = varied(BF16, 3, 133), normal(dtype or BF16, 3, 133)

    @jit
    def both_passes(x):
        y, pull_back = jax.vjp(lambda x: fo.dequantize(fo.quantize(x, scaling), dtype), x)
        return fo.quantize(x, scaling), y, *pull_back(dy)

    q, y, dx = both_passes(x)
    assert y.dtype == dy.dtype
    assert_close([y], [codes_of(q) * scales_of(q)])
    assert_same_bits(dx, dy.astype(BF16))


def test_xla_drops_the_stand_in():
    def round_trip(x):
        return fo.dequantize(fo.quantize(x, "block_1x128"))

    x = normal(BF16, 64, 128)
    program = jit(round_trip).lower(x).compile()
    assert "broadcast(" not in program.as_text()
    assert program.memory_analysis().temp_size_in_bytes < x.nbytes


def test_a_norm_quantizes_its_result():
    def norm(x, residual, weight, bias, *, scaling=None):
        return fo.layer_norm(x, weight, bias, residual=residual, scaling=scaling)

    def through_fp8(*inputs):
        q, total = norm(*inputs, scaling="block_1x128")
        return fo.dequantize(q), total

    inputs = [normal(BF16, 3, 140), normal(BF16, 3, 140), normal(F32, 140), normal(F32, 140)]
    q, total = jit(lambda *inputs: norm(*inputs, scaling="block_1x128"))(*inputs)
    assert_quantizes(q, reference_values(formulas.layer_norm, total, *inputs[2:]))
    actual, plain = (jit(with_gradients(each))(*inputs)[1:] for each in (through_fp8, norm))
    assert_close(actual, plain, roundings=1)  # the two kernels may add a row in different orders


def test_swiglu_quantizes_its_result():
    def through_fp8(x):
        return fo.dequantize(fo.swiglu(x, scaling="block_1x128"))

    x = normal(BF16, 3, 2 * 131)
    assert_quantizes(fo.swiglu(x, scaling="block_1x128"), reference_values(formulas.swiglu, x))
    assert_same_bits(*(jit(with_gradients(each))(x)[1] for each in (through_fp8, fo.swiglu)))
