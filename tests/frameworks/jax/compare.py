"""Seeded arrays, and comparisons with references that JAX's own ops compute in float32 on the CPU."""

import jax
import jax.numpy as jnp
import numpy as np

BF16, F16, F32 = jnp.bfloat16, jnp.float16, jnp.float32
RANDOM = np.random.RandomState()
#: Of a tensor's largest value: what both sides' float32 sums, exponentials and roots may differ by.
FLOAT32_NOISE = 32 * 2.0**-24
#: For programs that run once on tiny arrays, LLVM's optimizations take most of the time.
QUICKLY = {"xla_backend_optimization_level": 0, "xla_llvm_disable_expensive_passes": True}


def normal(dtype, *shape, scale=1.0):
    return np.asarray(RANDOM.standard_normal(shape) * scale).astype(dtype)


def indices(bound, *shape):
    return RANDOM.randint(bound, size=shape).astype(np.int32)


def jit(function, **options):
    return jax.jit(function, compiler_options=QUICKLY if jax.default_backend() == "cpu" else None, **options)


def is_float(array):
    return jnp.issubdtype(array.dtype, jnp.floating)


def upstream_for(result):
    """A fixed gradient that differs between neighbours, and that every dtype holds exactly."""
    values = (np.arange(result.size).reshape(result.shape) * 7 + 3) % 23 - 11
    return (values / 8).astype(result.dtype)


def with_gradients(function, upstream=upstream_for):
    """Its results, and then the gradients of its floating-point arguments. Integers get none."""

    def both_passes(*inputs):
        def of_floats(floats):
            given = iter(floats)
            return function(*(next(given) if is_float(each) else each for each in inputs))

        results, pull_back = jax.vjp(of_floats, [each for each in inputs if is_float(each)])
        return jax.tree.leaves((results, pull_back(jax.tree.map(upstream, results))))

    return both_passes


def reference_values(function, *inputs):
    with jax.default_device(jax.devices("cpu")[0]):
        widened = (np.asarray(each, F32) if is_float(each) else np.asarray(each) for each in inputs)
        return jax.device_get(jax.jit(function, compiler_options=QUICKLY)(*widened))


def assert_close(actual, expected, roundings=0, of=None):
    """Allows one rounding to each result's dtype, and `roundings` of its largest value to the dtype `of`."""
    assert len(actual) == len(expected)
    for place, (own, exact) in enumerate(zip(actual, expected, strict=True)):
        assert own.shape == exact.shape
        exact = np.asarray(exact, np.float64)
        format_ = jnp.finfo(own.dtype)
        noise = FLOAT32_NOISE + roundings * float(jnp.finfo(of or own.dtype).eps) / 2
        atol = noise * np.abs(exact[np.isfinite(exact)]).max(initial=0) + float(format_.smallest_subnormal)
        rtol = float(format_.eps) / 2
        np.testing.assert_allclose(np.asarray(own, np.float64), exact, rtol, atol, False, f"result {place}")


def assert_matches(fused, reference, *inputs, roundings=0):
    """Both passes under jit. The roundings on the way are to the first input's dtype."""
    actual = jit(with_gradients(fused))(*inputs)
    floats = [each for each in inputs if is_float(each)]
    assert [each.dtype for each in actual[-len(floats) :]] == [each.dtype for each in floats]
    assert_close(actual, reference_values(with_gradients(reference), *inputs), roundings, inputs[0].dtype)


def assert_same_bits(actual, expected):
    assert jax.tree.structure(actual) == jax.tree.structure(expected)
    for own, other in zip(*(jax.tree.leaves(jax.device_get(each)) for each in (actual, expected)), strict=True):
        assert (own.shape, own.dtype) == (other.shape, other.dtype)
        np.testing.assert_array_equal(own.reshape(-1).view(np.uint8), other.reshape(-1).view(np.uint8))
