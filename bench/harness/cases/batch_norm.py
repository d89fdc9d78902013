"""Batch norm with a ReLU, in bf16 with float parameters. Training updates the running statistics and saves its own."""

from collections.abc import Callable, Sequence
from functools import partial
from math import prod

import torch
from torch import Tensor

from ..case import Call, Case, Contest, compiled, eager_and_compiled, poisoned, random, within_rounding
from ..library import Library

EPS = 1e-5
MOMENTUM = 0.1
aten = torch.ops.aten
#: PyTorch cannot reach cuDNN's fused forms, so this peer stands in for them: in f16, and excused from all but the norm.
CUDNN = "cuDNN (norm alone)"

#: Batch, height, width and channels, in both layouts.
Shape = tuple[int, int, int, int]
LARGE: Shape = (256, 56, 56, 256)
OTHERS: list[Shape] = [
    (256, 112, 112, 64),
    (256, 14, 14, 1024),
    (256, 7, 7, 2048),
    (8, 28, 28, 512),
    (256, 224, 224, 3),
]


def arranged(tensor: Tensor, layout: str) -> Tensor:
    """From [batch, height, width, channels] to PyTorch's order of axes."""
    return tensor.permute(0, 3, 1, 2) if layout == "nhwc" else tensor.permute(0, 3, 1, 2).contiguous()


def vectors(count: int, channels: int) -> list[Tensor]:
    return [random(channels, dtype=torch.float32) for _ in range(count)]


def each_channel(vector: Tensor) -> Tensor:
    return vector[:, None, None]


def finish(y: Tensor, residual: Tensor | None) -> Tensor:
    return (y if residual is None else y.add_(residual)).relu_()


def forward(x: Tensor, residual: Tensor | None, w: Tensor, b: Tensor, running: list[Tensor], training: bool) -> Tensor:
    """PyTorch picks its own kernels or cuDNN's."""
    return finish(torch.nn.functional.batch_norm(x, running[0], running[1], w, b, training, MOMENTUM, EPS), residual)


def gradients(g: Tensor, x: Tensor, w: Tensor, mean: Tensor, rstd: Tensor) -> Sequence[Tensor]:
    result: Sequence[Tensor]
    result = aten.native_batch_norm_backward(g, x, w, None, None, mean, rstd, True, EPS, [True, True, True])
    return result


def backward(dy: Tensor, x: Tensor, y: Tensor, w: Tensor, mean: Tensor, rstd: Tensor, adds: bool) -> Sequence[Tensor]:
    """As autograd runs it."""
    g = aten.threshold_backward(dy, y, 0)
    return (*gradients(g, x, w, mean, rstd), *([g] if adds else []))


def activation(x: Tensor, w: Tensor, b: Tensor, mean: Tensor, rstd: Tensor) -> Tensor:
    return (x.float() - each_channel(mean)) * each_channel(rstd * w) + each_channel(b)


def backward_from_x(dy: Tensor, x: Tensor, w: Tensor, b: Tensor, mean: Tensor, rstd: Tensor) -> Sequence[Tensor]:
    """Compiled, it reads no more than we do."""
    return gradients(torch.where(activation(x, w, b, mean, rstd) <= 0, 0, dy), x, w, mean, rstd)


def forward_contest(layout: str, shape: Shape, library: Library, adds: bool = False, training: bool = True) -> Contest:
    batch, height, width, channels = shape
    x, y = arranged(random(*shape), layout), arranged(poisoned(*shape), layout)
    residual = arranged(random(*shape), layout) if adds else None
    w, b = vectors(2, channels)
    statistics = torch.ones(4, channels, device="cuda")
    sizes = (batch, channels, height * width, int(training))
    ours = partial(library.call, f"batch_norm_{layout}", *sizes, x, residual, w, b, statistics, y)

    def running() -> list[Tensor]:
        return [torch.ones(channels, device="cuda") for _ in range(2)]

    peers = eager_and_compiled(forward, x, residual, w, b, running(), training)
    if not adds:
        peers[CUDNN] = partial(aten.cudnn_batch_norm, x.half(), w, b, *running(), training, MOMENTUM, EPS)
    return Contest(
        ours,
        peers,
        lambda: [y],
        lambda: [forward(x.float(), None if residual is None else residual.float(), w, b, running(), training)],
    )


def cudnn_backward(dy: Tensor, x: Tensor, w: Tensor, b: Tensor) -> Call:
    running = [torch.ones_like(w) for _ in range(2)]
    _, mean, rstd, reserve = aten.cudnn_batch_norm(x, w, b, *running, True, MOMENTUM, EPS)
    return partial(aten.cudnn_batch_norm_backward, x, dy, w, *running, mean, rstd, EPS, reserve)


def within_float_sum(got: Tensor, want: Tensor) -> str:
    """Both are float sums of up to millions of terms that cancel, so they are held to the error of bf16."""
    return within_rounding(got.bfloat16(), want)


def backward_contest(layout: str, shape: Shape, library: Library, adds: bool = False) -> Contest:
    batch, height, width, channels = shape
    x, dy = arranged(random(*shape), layout), arranged(random(*shape), layout)
    w, b = vectors(2, channels)
    _, mean, rstd = aten.native_batch_norm(x, w, b, None, None, True, MOMENTUM, EPS)
    y = activation(x, w, b, mean, rstd)
    dy[y.abs() < 1e-5] = 0  # there, rounding decides the gate
    y = finish(y, arranged(random(*shape), layout) if adds else None).bfloat16()
    outputs = [arranged(poisoned(*shape), layout), *(poisoned(channels, dtype=torch.float32) for _ in range(2))]
    dresidual = arranged(poisoned(*shape), layout) if adds else None
    inputs = (batch, channels, height * width, dy, x, y if adds else None, w, b, mean, rstd)
    ours = partial(library.call, f"batch_norm_backward_{layout}", *inputs, *outputs, dresidual)

    peers = eager_and_compiled(backward, dy, x, y, w, mean, rstd, adds)
    if not adds:
        peers["torch.compile"] = compiled(backward_from_x, dy, x, w, b, mean, rstd)
        peers[CUDNN] = cudnn_backward(dy.half(), x.half(), w, b)
    results = outputs if dresidual is None else [*outputs, dresidual]
    comparisons = [within_rounding, within_float_sum, within_float_sum, within_rounding][: len(results)]
    return Contest(
        ours,
        peers,
        lambda: results,
        lambda: backward(dy.float(), x.float(), y.float(), w, mean, rstd, adds),
        comparisons,
    )


def cases(name: str, make: Callable[..., Contest], element_bytes: int, shapes: list[Shape]) -> list[Case]:
    return [
        Case(
            f"batch_norm_{layout}_{name}/{'x'.join(map(str, shape))}",
            element_bytes * prod(shape),
            partial(make, layout, shape),
        )
        for layout in ("nhwc", "nchw")
        for shape in shapes
    ]


# Training reads its inputs twice, because the tensors that matter outgrow the cache.
CASES = [
    *cases("relu_fwd", forward_contest, 6, [LARGE, *OTHERS]),
    *cases("relu_bwd", backward_contest, 10, [LARGE, *OTHERS]),
    *cases("add_relu_fwd", partial(forward_contest, adds=True), 8, [LARGE]),
    *cases("add_relu_bwd", partial(backward_contest, adds=True), 14, [LARGE]),
    *cases("relu_eval", partial(forward_contest, training=False), 4, [LARGE]),
]
