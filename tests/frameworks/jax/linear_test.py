import fusedops_jax as fo
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from .compare import BF16, F32, assert_close, assert_same_bits, jit, normal


def through_fp8(matrix, height):
    """Block scaling as docs/scaling.md defines it, in blocks of 128 columns."""
    values = np.array(matrix, np.float64)
    for row in range(0, values.shape[0], height):
        for col in range(0, values.shape[1], 128):
            block = values[row : row + height, col : col + 128]
            multiplier = 2 ** np.floor(np.log2(448 / np.abs(block).max()))
            block[...] = (block * multiplier).astype(jnp.float8_e4m3fn).astype(np.float64) / multiplier
    return values


@pytest.mark.parametrize(("tokens", "is_quantized"), [(5, False), (5, True), (0, False)])
def test_all_three_products_are_in_fp8(tokens, is_quantized):
    x, dy = normal(BF16, 2, tokens, 136), normal(BF16, 2, tokens, 21)
    weight, bias = normal(F32, 21, 136), normal(F32, 21)

    def layer(x, weight, bias):
        return fo.fp8_linear(fo.quantize(x, "block_1x128") if is_quantized else x, weight, bias)

    @jit
    def both_passes(*inputs):
        y, pull_back = jax.vjp(layer, *inputs)
        return y, *pull_back(dy)

    actual = both_passes(x, weight, bias)
    rows, upstream, factor = x.reshape(-1, 136), dy.reshape(-1, 21), through_fp8(weight, 128)
    y = through_fp8(rows, 1) @ factor.T + bias.astype(BF16).astype(F32)
    dx = through_fp8(upstream, 1) @ factor
    dweight = through_fp8(upstream.T, 1) @ through_fp8((through_fp8(rows, 1) if is_quantized else rows).T, 1).T
    assert [each.dtype for each in actual] == [BF16, BF16, F32, F32]
    expected = [y.reshape(dy.shape), dx.reshape(x.shape), dweight, upstream.astype(np.float64).sum(0)]
    # FP8 matrix instructions keep about 13 bits while they add 128 terms: sqrt(128) 2^-13 is 3 roundings to float16.
    assert_close(actual, expected, roundings=3, of=jnp.float16)


def test_fewer_gradients_change_no_result():
    x, weight = normal(BF16, 5, 40), normal(F32, 9, 40)

    def total(x, weight):
        return fo.fp8_linear(x, weight).astype(F32).sum()

    alone = jit(lambda *inputs: (jax.grad(total, 0)(*inputs), jax.grad(total, 1)(*inputs)))(x, weight)
    assert_same_bits(alone, jit(jax.grad(total, (0, 1)))(x, weight))
