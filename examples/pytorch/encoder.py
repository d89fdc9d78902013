"""Trains a small transformer encoder three ways from the same weights: PyTorch's own ops, fusedops, and FP8.

Each sequence repeats a random motif, and noise replaces a quarter of its tokens. The model restores them all. Copying
its input gets it part of the way, and the rest takes attention to the motif's other repeats.
"""

import argparse
import time
from typing import Any, NamedTuple

import fusedops_torch as fo
import torch
import torch.nn.functional as F
from torch import Tensor, nn

MOTIF = 4
NOISE = 0.25


class Size(NamedTuple):
    layers: int
    width: int
    heads: int
    inner: int
    vocabulary: int
    batch: int
    tokens: int
    steps: int
    learning_rate: float


SIZES = {
    # The CPU emulates every GPU thread.
    "tiny": Size(
        layers=1, width=32, heads=1, inner=32, vocabulary=16, batch=8, tokens=16, steps=20, learning_rate=1e-2
    ),
    "base": Size(
        layers=6, width=1024, heads=8, inner=2816, vocabulary=1024, batch=32, tokens=512, steps=200, learning_rate=3e-4
    ),
}


class PyTorchOps:
    """The model is written against these. The parameters are float32, and autocast makes the activations bfloat16."""

    def add_and_norm(self, x: Tensor, residual: Tensor, norm: nn.LayerNorm) -> tuple[Any, Tensor]:
        total = x + residual
        return norm(total), total

    def linear(self, x: Any, layer: nn.Linear) -> Tensor:
        return layer(x)

    def attend(self, q: Tensor, k: Tensor, v: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        cos, sin = cos[:, None], sin[:, None]
        halves = (q.chunk(2, -1), k.chunk(2, -1))
        q, k = (torch.cat((a * cos - b * sin, b * cos + a * sin), -1).to(v.dtype) for a, b in halves)
        return F.scaled_dot_product_attention(q.transpose(1, 2), k.transpose(1, 2), v.transpose(1, 2)).transpose(1, 2)

    def swiglu(self, x: Tensor) -> Any:
        gate, up = x.chunk(2, -1)
        return F.silu(gate) * up

    def loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        return F.cross_entropy(logits.flatten(0, 1), labels.flatten())


class FusedOps(PyTorchOps):
    scaling: str | None = None

    def add_and_norm(self, x: Tensor, residual: Tensor, norm: nn.LayerNorm) -> tuple[Any, Tensor]:
        return fo.layer_norm(x, norm.weight, norm.bias, norm.eps, residual=residual, scaling=self.scaling)

    def attend(self, q: Tensor, k: Tensor, v: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        q, k = fo.rope(q, k, cos, sin)
        return fo.attention(q, k, v)

    def swiglu(self, x: Tensor) -> Any:
        return fo.swiglu(x, scaling=self.scaling)

    def loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        return fo.cross_entropy(logits, labels)


class Fp8Ops(FusedOps):
    """The norms and SwiGLU write FP8 themselves, for the product that follows."""

    scaling = "block_1x128"

    def linear(self, x: Any, layer: nn.Linear) -> Tensor:
        return fo.fp8_linear(x, layer.weight, layer.bias)


WAYS = {"pytorch": PyTorchOps(), "fusedops": FusedOps(), "fusedops fp8": Fp8Ops()}


class Layer(nn.Module):
    def __init__(self, size: Size) -> None:
        super().__init__()
        self.heads = size.heads
        self.attention_norm = nn.LayerNorm(size.width)
        self.qkv = nn.Linear(size.width, 3 * size.width)
        self.out = nn.Linear(size.width, size.width)
        self.mlp_norm = nn.LayerNorm(size.width)
        self.up = nn.Linear(size.width, 2 * size.inner, bias=False)
        self.down = nn.Linear(size.inner, size.width, bias=False)

    def forward(
        self, ops: PyTorchOps, branch: Tensor, stream: Tensor, cos: Tensor, sin: Tensor
    ) -> tuple[Tensor, Tensor]:
        """A branch's result is left for the next norm to add to the residual stream."""
        x, stream = ops.add_and_norm(branch, stream, self.attention_norm)
        q, k, v = ops.linear(x, self.qkv).unflatten(-1, (3, self.heads, -1)).unbind(2)
        branch = ops.linear(ops.attend(q, k, v, cos, sin).flatten(2), self.out)
        x, stream = ops.add_and_norm(branch, stream, self.mlp_norm)
        return ops.linear(ops.swiglu(ops.linear(x, self.up)), self.down), stream


class Encoder(nn.Module):
    def __init__(self, size: Size) -> None:
        super().__init__()
        self.embedding = nn.Embedding(size.vocabulary, size.width)
        self.layers = nn.ModuleList(Layer(size) for _ in range(size.layers))
        self.norm = nn.LayerNorm(size.width)
        self.head = nn.Linear(size.width, size.vocabulary)
        pairs = size.width // size.heads // 2
        angles = torch.outer(torch.arange(size.tokens), 10000 ** (-torch.arange(pairs) / pairs))
        self.cos, self.sin = nn.Buffer(angles.cos()), nn.Buffer(angles.sin())

    def forward(self, ops: PyTorchOps, tokens: Tensor, labels: Tensor) -> Tensor:
        branch = self.embedding(tokens).bfloat16()
        stream = torch.zeros_like(branch)
        for layer in self.layers:
            branch, stream = layer(ops, branch, stream, self.cos, self.sin)
        x, _ = ops.add_and_norm(branch, stream, self.norm)
        return ops.loss(ops.linear(x, self.head), labels)


def make_batches(size: Size) -> tuple[Tensor, Tensor]:
    """The inputs and the labels of all steps."""
    labels = torch.randint(size.vocabulary, (size.steps, size.batch, MOTIF)).repeat(1, 1, size.tokens // MOTIF)
    return torch.where(torch.rand(labels.shape) < NOISE, torch.randint_like(labels, size.vocabulary), labels), labels


def train(ops: PyTorchOps, size: Size, device: torch.device) -> tuple[list[float], float]:
    """Returns each step's loss, and the tokens per second in the second half, when all has long been compiled."""
    torch.manual_seed(0)
    model = Encoder(size).to(device)
    inputs, labels = (each.to(device) for each in make_batches(size))
    optimizer = torch.optim.AdamW(model.parameters(), size.learning_rate, fused=True)
    losses, untimed, start = [], size.steps // 2, 0.0
    for step in range(size.steps):
        if step == untimed:
            if device.type == "cuda":
                torch.cuda.synchronize(device)
            start = time.perf_counter()
        with torch.autocast(device.type, torch.bfloat16):
            loss = model(ops, inputs[step], labels[step])
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.detach())
    curve = torch.stack(losses).tolist()  # waits for the device
    return curve, inputs[untimed:].numel() / (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", type=torch.device, default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--size", choices=SIZES, help="by default tiny on the CPU, and base on a GPU")
    parser.add_argument("--steps", type=int)
    arguments = parser.parse_args()
    size = SIZES[arguments.size or ("tiny" if arguments.device.type == "cpu" else "base")]
    if arguments.steps is not None:
        if arguments.steps < 1:
            parser.error("--steps must be at least 1")
        size = size._replace(steps=arguments.steps)

    curves, speeds = zip(*(train(ops, size, arguments.device) for ops in WAYS.values()), strict=True)
    print(f"{'step':>8}" + "".join(f"{name:>14}" for name in WAYS))
    for step in sorted({*range(0, size.steps, max(1, size.steps // 10)), size.steps - 1}):
        print(f"{step + 1:8}" + "".join(f"{curve[step]:14.4f}" for curve in curves))
    print("tokens/s" + "".join(f"{speed:14,.0f}" for speed in speeds))


if __name__ == "__main__":
    main()
