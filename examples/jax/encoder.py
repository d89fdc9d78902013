"""Trains a small transformer encoder three ways from the same weights: with JAX's own ops, fusedops, and FP8.

Each sequence counts upwards from a random token, and a quarter of it is masked. The model fills in the gaps, for which
it must attend to their neighbours. Parameters are float32, and activations bfloat16.
"""

import argparse
import functools
import time
from typing import Any, NamedTuple

import fusedops_jax as fo
import jax
import jax.numpy as jnp
import numpy as np

Parameters = dict[str, Any]
MASKED_SHARE = 0.25


class Size(NamedTuple):
    layers: int
    width: int
    heads: int
    hidden: int
    vocabulary: int
    batch: int
    tokens: int
    steps: int
    learning_rate: float


SIZES = {
    # On the CPU, fusedops emulates each thread of a GPU.
    "tiny": Size(
        layers=1, width=32, heads=1, hidden=32, vocabulary=8, batch=2, tokens=16, steps=20, learning_rate=1e-2
    ),
    "base": Size(
        layers=6, width=1024, heads=8, hidden=2816, vocabulary=1024, batch=32, tokens=512, steps=200, learning_rate=3e-4
    ),
}


def has_cudnn() -> bool:
    """Whether cuDNN's fused attention runs here. JAX never chooses it by itself."""
    capability = str(getattr(jax.local_devices()[0], "compute_capability", ""))  # "9.0", or AMD's "gfx942"
    return "." in capability and float(capability) >= 8


class JaxOps:
    """What the model is made of."""

    def add_and_norm(self, x: jax.Array, residual: jax.Array, norm: Parameters) -> tuple[Any, jax.Array]:
        total = x + residual
        normalized = jax.nn.standardize(total.astype(jnp.float32), epsilon=1e-5)
        return (normalized * norm["weight"] + norm["bias"]).astype(x.dtype), total

    def linear(self, x: Any, weight: jax.Array) -> jax.Array:
        return x @ weight.astype(x.dtype).T

    def attend(self, q: jax.Array, k: jax.Array, v: jax.Array, cos: jax.Array, sin: jax.Array) -> jax.Array:
        def rotated(x: jax.Array) -> jax.Array:
            a, b = jnp.split(x, 2, -1)
            c, s = cos[:, None], sin[:, None]
            return jnp.concatenate([a * c - b * s, b * c + a * s], -1).astype(x.dtype)

        return jax.nn.dot_product_attention(rotated(q), rotated(k), v, implementation="cudnn" if has_cudnn() else "xla")

    def swiglu(self, x: jax.Array) -> Any:
        gate, up = jnp.split(x, 2, -1)
        return jax.nn.silu(gate) * up

    def loss(self, logits: jax.Array, labels: jax.Array) -> jax.Array:
        return -jnp.take_along_axis(jax.nn.log_softmax(logits.astype(jnp.float32)), labels[..., None], -1).mean()


class FusedOps(JaxOps):
    scaling: str | None = None

    def add_and_norm(self, x: jax.Array, residual: jax.Array, norm: Parameters) -> tuple[Any, jax.Array]:
        return fo.layer_norm(x, norm["weight"], norm["bias"], residual=residual, scaling=self.scaling)

    def attend(self, q: jax.Array, k: jax.Array, v: jax.Array, cos: jax.Array, sin: jax.Array) -> jax.Array:
        q, k = fo.rope(q, k, cos, sin)
        return fo.attention(q, k, v)

    def swiglu(self, x: jax.Array) -> Any:
        return fo.swiglu(x, scaling=self.scaling)

    def loss(self, logits: jax.Array, labels: jax.Array) -> jax.Array:
        return fo.cross_entropy(logits, labels)


class Fp8Ops(FusedOps):
    """The norms and SwiGLU write FP8 themselves, for the product that follows."""

    scaling = "block_1x128"

    def linear(self, x: Any, weight: jax.Array) -> jax.Array:
        return fo.fp8_linear(x, weight)


WAYS = {"jax": JaxOps(), "fusedops": FusedOps(), "fp8": Fp8Ops()}


def initial_parameters(size: Size) -> Parameters:
    random = np.random.default_rng(0)

    def matrix(rows: int, cols: int) -> Any:
        return random.standard_normal((rows, cols), np.float32) * cols**-0.5

    def norm() -> Parameters:
        return {"weight": np.ones(size.width, np.float32), "bias": np.zeros(size.width, np.float32)}

    def layer() -> Parameters:
        attention = {"qkv": matrix(3 * size.width, size.width), "out": matrix(size.width, size.width)}
        mlp = {"up": matrix(2 * size.hidden, size.width), "down": matrix(size.width, size.hidden)}
        return {"attention_norm": norm(), "mlp_norm": norm(), **attention, **mlp}

    return {
        "embedding": random.standard_normal((size.vocabulary + 1, size.width), np.float32),  # the last is the mask
        "layers": [layer() for _ in range(size.layers)],
        "final_norm": norm(),
        "head": matrix(size.vocabulary, size.width),
    }


def batch_at(step: int, size: Size) -> tuple[Any, Any]:
    random = np.random.default_rng([1, step])
    labels = (random.integers(size.vocabulary, size=(size.batch, 1)) + np.arange(size.tokens)) % size.vocabulary
    tokens = np.where(random.random(labels.shape) < MASKED_SHARE, size.vocabulary, labels)
    return tokens.astype(np.int32), labels.astype(np.int32)


def loss_of(parameters: Parameters, tokens: jax.Array, labels: jax.Array, ops: JaxOps, size: Size) -> jax.Array:
    pairs = size.width // size.heads // 2
    angles = jnp.arange(size.tokens)[:, None] * 10000.0 ** (-jnp.arange(pairs) / pairs)
    branch = parameters["embedding"][tokens].astype(jnp.bfloat16)
    stream = jnp.zeros_like(branch)
    for layer in parameters["layers"]:
        x, stream = ops.add_and_norm(branch, stream, layer["attention_norm"])
        q, k, v = jnp.split(ops.linear(x, layer["qkv"]).reshape(*tokens.shape, 3 * size.heads, -1), 3, 2)
        branch = ops.linear(ops.attend(q, k, v, jnp.cos(angles), jnp.sin(angles)).reshape(stream.shape), layer["out"])
        x, stream = ops.add_and_norm(branch, stream, layer["mlp_norm"])
        branch = ops.linear(ops.swiglu(ops.linear(x, layer["up"])), layer["down"])
    x, _ = ops.add_and_norm(branch, stream, parameters["final_norm"])
    return ops.loss(ops.linear(x, parameters["head"]), labels)


@functools.partial(jax.jit, static_argnames=("ops", "size"), donate_argnames="state")
def adam_step(state: Any, step: int, batch: Any, ops: JaxOps, size: Size) -> tuple[Any, jax.Array]:
    parameters, means, squares = state
    tokens, labels = batch
    loss, gradients = jax.value_and_grad(loss_of)(parameters, tokens, labels, ops, size)
    means = jax.tree.map(lambda mean, gradient: 0.9 * mean + 0.1 * gradient, means, gradients)
    squares = jax.tree.map(lambda square, gradient: 0.95 * square + 0.05 * gradient**2, squares, gradients)
    rate = size.learning_rate * jnp.sqrt(1 - 0.95**step) / (1 - 0.9**step)
    parameters = jax.tree.map(lambda p, m, s: p - rate * m / (jnp.sqrt(s) + 1e-8), parameters, means, squares)
    return (parameters, means, squares), loss


def train(ops: JaxOps, size: Size) -> tuple[list[float], float]:
    """Returns each step's loss, and the seconds for a step after the first, which compiles."""
    parameters = initial_parameters(size)
    state = jax.device_put((parameters, *(jax.tree.map(np.zeros_like, parameters) for _ in range(2))))
    batches = jax.device_put([batch_at(step, size) for step in range(size.steps)])
    state, loss = jax.block_until_ready(adam_step(state, 1, batches[0], ops, size))
    losses = [loss]
    start = time.perf_counter()
    for step, batch in enumerate(batches[1:], 2):
        state, loss = adam_step(state, step, batch, ops, size)
        losses.append(loss)
    jax.block_until_ready(state)
    seconds = (time.perf_counter() - start) / (size.steps - 1)
    return [float(loss) for loss in losses], seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", choices=SIZES, default="tiny" if jax.default_backend() == "cpu" else "base")
    size = SIZES[parser.parse_args().size]
    print(f"{size} on {jax.devices()[0].device_kind}")
    curves, seconds = zip(*(train(ops, size) for ops in WAYS.values()), strict=True)
    print(f"{'step':>9}" + "".join(f"{name:>11}" for name in WAYS))
    for step in [*range(0, size.steps - 1, size.steps // 10), size.steps - 1]:
        print(f"{step + 1:9}" + "".join(f"{curve[step]:11.4f}" for curve in curves))
    print(f"{'ms a step':>9}" + "".join(f"{1000 * each:11.2f}" for each in seconds))
    print(f"{'tokens/s':>9}" + "".join(f"{size.batch * size.tokens / each:11.0f}" for each in seconds))


if __name__ == "__main__":
    main()
