"""SwiGLU on separate gate and up tensors, and GELU by erf."""

from functools import partial

import torch
from torch import Tensor

from ..case import Case, Contest, eager_and_compiled, liger, poisoned, random
from ..library import Library

ROWS, COLS = 16384, 14336
GELU_ROWS, GELU_COLS = 32768, 4096


def swiglu(gate: Tensor, up: Tensor) -> list[Tensor]:
    return [torch.nn.functional.silu(gate) * up]


def swiglu_backward(dy: Tensor, gate: Tensor, up: Tensor) -> list[Tensor]:
    return [torch.ops.aten.silu_backward(dy * up, gate), dy * torch.nn.functional.silu(gate)]


def forward(rows: int, cols: int, library: Library) -> Contest:
    gate, up, y = random(rows, cols), random(rows, cols), poisoned(rows, cols)
    peers = {
        **eager_and_compiled(swiglu, gate, up),
        **liger("swiglu", lambda ops: lambda: ops.swiglu_forward(gate, up)),
    }
    ours = partial(library.call, "swiglu", rows, cols, gate, up, y)
    return Contest(ours, peers, lambda: [y], lambda: swiglu(gate.float(), up.float()))


def backward(rows: int, cols: int, library: Library) -> Contest:
    dy, gate, up = random(rows, cols), random(rows, cols), random(rows, cols)
    outputs = [poisoned(rows, cols), poisoned(rows, cols)]
    peers = {
        **eager_and_compiled(swiglu_backward, dy, gate, up),
        # Last, because it overwrites its inputs.
        **liger("swiglu", lambda ops: lambda: ops.swiglu_backward(gate, up, dy)),
    }
    ours = partial(library.call, "swiglu_backward", rows, cols, dy, gate, up, *outputs)
    return Contest(ours, peers, lambda: outputs, lambda: swiglu_backward(dy.float(), gate.float(), up.float()))


def gelu_forward(library: Library) -> Contest:
    def gelu(x: Tensor) -> list[Tensor]:
        return [torch.nn.functional.gelu(x)]

    x, y = random(GELU_ROWS, GELU_COLS), poisoned(GELU_ROWS, GELU_COLS)
    ours = partial(library.call, "gelu", *x.shape, x, y)
    return Contest(ours, eager_and_compiled(gelu, x), lambda: [y], lambda: gelu(x.float()))


def gelu_backward(library: Library) -> Contest:
    def gradients(dy: Tensor, x: Tensor) -> list[Tensor]:
        dx = torch.ops.aten.gelu_backward(dy, x)
        return [dx, dx.sum(0)]

    dy, x = random(GELU_ROWS, GELU_COLS), random(GELU_ROWS, GELU_COLS)
    outputs = [poisoned(*x.shape), poisoned(x.shape[1])]
    ours = partial(library.call, "gelu_backward_bias_grad", *x.shape, dy, x, *outputs)
    peers = eager_and_compiled(gradients, dy, x)
    return Contest(ours, peers, lambda: outputs, lambda: gradients(dy.float(), x.float()))


CASES = [
    Case(f"swiglu_fwd/{ROWS}x{COLS}", 6 * ROWS * COLS, partial(forward, ROWS, COLS)),
    Case(f"swiglu_bwd/{ROWS}x{COLS}", 10 * ROWS * COLS, partial(backward, ROWS, COLS)),
    Case(f"gelu_fwd/{GELU_ROWS}x{GELU_COLS}", 4 * GELU_ROWS * GELU_COLS, gelu_forward),
    Case(f"gelu_bwd_bias_grad/{GELU_ROWS}x{GELU_COLS}", 6 * GELU_ROWS * GELU_COLS, gelu_backward),
]
