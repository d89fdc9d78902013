"""RMSNorm and LayerNorm. Forward saves its statistics, and backward computes the weight gradients."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ..case import Call, Case, Contest, eager_and_compiled, liger, poisoned, random
from ..library import Library

EPS = 1e-5
SHAPES = [(1048576, 128), (174762, 768), (32768, 4096), (26214, 5120), (8192, 16384), (32744, 4099)]
aten = torch.ops.aten


def rms_norm(x: Tensor, w: Tensor) -> Any:
    return aten._fused_rms_norm(x, w.shape, w, EPS)


def rms_norm_backward(dy: Tensor, x: Tensor, w: Tensor, rstd: Tensor) -> Any:
    return aten._fused_rms_norm_backward(dy, x, w.shape, rstd, w, [True, True])


def add_rms_norm(x: Tensor, residual: Tensor, w: Tensor) -> Any:
    total = x + residual
    return total, *rms_norm(total, w)


def add_rms_norm_backward(dy: Tensor, dsum: Tensor, x: Tensor, w: Tensor, rstd: Tensor) -> Any:
    dx, dw = rms_norm_backward(dy, x, w, rstd)
    return dx + dsum, dw


def layer_norm(x: Tensor, w: Tensor, b: Tensor) -> Any:
    return aten.native_layer_norm(x, w.shape, w, b, EPS)


def layer_norm_backward(dy: Tensor, x: Tensor, w: Tensor, b: Tensor, mean: Tensor, rstd: Tensor) -> Any:
    return aten.native_layer_norm_backward(dy, x, w.shape, mean, rstd, w, b, [True, True, True])


def contest(
    ours: Call, outputs: list[Tensor], function: Callable[..., Any], inputs: list[Tensor], more_peers: dict[str, Call]
) -> Contest:
    peers = {**eager_and_compiled(function, *inputs), **more_peers}
    return Contest(ours, peers, lambda: outputs, lambda: function(*(tensor.float() for tensor in inputs)))


def rms_forward(rows: int, cols: int, library: Library) -> Contest:
    x, w = random(rows, cols), random(cols)
    outputs = [poisoned(rows, cols), poisoned(rows, dtype=torch.float32)]
    peer = liger("rms_norm", lambda ops: lambda: ops.rms_norm_forward(x, w, EPS, 0.0, "gemma", None))
    return contest(lambda: library.call("rms_norm", rows, cols, x, w, *outputs), outputs, rms_norm, [x, w], peer)


def rms_backward(rows: int, cols: int, library: Library) -> Contest:
    dy, x, w = random(rows, cols), random(rows, cols), random(cols)
    inputs = [dy, x, w, rms_norm(x, w)[1]]
    outputs = [poisoned(rows, cols), poisoned(cols)]

    def with_liger(ops: Any) -> Call:
        _, _, rstd, block, warps, mode = ops.rms_norm_forward(x, w, EPS, 0.0, "gemma", None)
        return lambda: ops.rms_norm_backward(dy, x, w, rstd, 0.0, mode, block, warps, False, None)

    ours = partial(library.call, "rms_norm_backward", rows, cols, *inputs, *outputs)
    return contest(ours, outputs, rms_norm_backward, inputs, liger("rms_norm", with_liger))


def add_rms_forward(rows: int, cols: int, library: Library) -> Contest:
    inputs = [random(rows, cols), random(rows, cols), random(cols)]
    outputs = [poisoned(rows, cols), poisoned(rows, cols), poisoned(rows, dtype=torch.float32)]
    peer = liger("fused_add_rms_norm", lambda ops: lambda: ops.fused_add_rms_norm_forward(*inputs, EPS, 0.0, "gemma"))
    ours = partial(library.call, "add_rms_norm", rows, cols, *inputs, *outputs)
    result = contest(ours, outputs, add_rms_norm, inputs, peer)
    total = inputs[0] + inputs[1]  # the sum is normalized as rounded
    result.expected = lambda: [total.float(), *rms_norm(total.float(), inputs[2].float())]
    return result


def add_rms_backward(rows: int, cols: int, library: Library) -> Contest:
    dy, dsum, x, w = random(rows, cols), random(rows, cols), random(rows, cols), random(cols)
    inputs = [dy, dsum, x, w, rms_norm(x, w)[1]]
    outputs = [poisoned(rows, cols), poisoned(cols)]

    def with_liger(ops: Any) -> Call:
        _, total, rstd, *launch, mode = ops.fused_add_rms_norm_forward(x, dy, w, EPS, 0.0, "gemma")
        return lambda: ops.fused_add_rms_norm_backward(dy, dsum, total, w, rstd, 0.0, mode, *launch, False)

    ours = partial(library.call, "add_rms_norm_backward", rows, cols, *inputs, *outputs)
    return contest(ours, outputs, add_rms_norm_backward, inputs, liger("fused_add_rms_norm", with_liger))


def layer_forward(rows: int, cols: int, library: Library) -> Contest:
    inputs = [random(rows, cols), random(cols), random(cols)]
    outputs = [poisoned(rows, cols), poisoned(rows, dtype=torch.float32), poisoned(rows, dtype=torch.float32)]
    peer = liger("layer_norm", lambda ops: lambda: ops.layer_norm_forward(*inputs, EPS))
    return contest(lambda: library.call("layer_norm", rows, cols, *inputs, *outputs), outputs, layer_norm, inputs, peer)


def layer_backward(rows: int, cols: int, library: Library) -> Contest:
    dy, x, w, b = random(rows, cols), random(rows, cols), random(cols), random(cols)
    _, mean, rstd = layer_norm(x, w, b)
    outputs = [poisoned(rows, cols), poisoned(cols), poisoned(cols)]
    peer = liger("layer_norm", lambda ops: lambda: ops.layer_norm_backward(dy, x, w, b, mean.view(-1), rstd.view(-1)))
    ours = partial(library.call, "layer_norm_backward", rows, cols, dy, x, w, mean, rstd, *outputs)
    return contest(ours, outputs, layer_norm_backward, [dy, x, w, b, mean, rstd], peer)


def cases(
    name: str, make: Callable[[int, int, Library], Contest], matrices: int, shapes: list[tuple[int, int]]
) -> list[Case]:
    return [Case(f"{name}/{r}x{c}", 2 * matrices * r * c, partial(make, r, c)) for r, c in shapes]


CASES = [
    *cases("rms_norm_fwd", rms_forward, 2, [*SHAPES, (256, 4096)]),
    *cases("rms_norm_bwd", rms_backward, 3, SHAPES),
    *cases("layer_norm_fwd", layer_forward, 2, SHAPES),
    *cases("layer_norm_bwd", layer_backward, 3, SHAPES),
    *cases("add_rms_norm_fwd", add_rms_forward, 4, [(32768, 4096)]),
    *cases("add_rms_norm_bwd", add_rms_backward, 4, [(32768, 4096)]),
]
