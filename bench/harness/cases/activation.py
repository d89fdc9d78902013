"""SwiGLU on separate gate and up tensors."""

from functools import partial

import torch
from torch import Tensor

from ..case import Case, Contest, compiled, liger, poisoned, random
from ..library import Library

ROWS, COLS = 16384, 14336


def swiglu(gate: Tensor, up: Tensor) -> list[Tensor]:
    return [torch.nn.functional.silu(gate) * up]


def swiglu_backward(dy: Tensor, gate: Tensor, up: Tensor) -> list[Tensor]:
    return [torch.ops.aten.silu_backward(dy * up, gate), dy * torch.nn.functional.silu(gate)]


def forward(rows: int, cols: int, library: Library) -> Contest:
    gate, up, y = random(rows, cols), random(rows, cols), poisoned(rows, cols)
    peers = {
        "PyTorch": lambda: swiglu(gate, up),
        "torch.compile": compiled(swiglu, gate, up),
        **liger("swiglu", lambda ops: lambda: ops.swiglu_forward(gate, up)),
    }
    ours = partial(library.call, "swiglu", rows, cols, gate, up, y)
    return Contest(ours, peers, lambda: [y], lambda: swiglu(gate.float(), up.float()))


def backward(rows: int, cols: int, library: Library) -> Contest:
    dy, gate, up = random(rows, cols), random(rows, cols), random(rows, cols)
    outputs = [poisoned(rows, cols), poisoned(rows, cols)]
    peers = {
        "PyTorch": lambda: swiglu_backward(dy, gate, up),
        "torch.compile": compiled(swiglu_backward, dy, gate, up),
        # Last, because it overwrites its inputs.
        **liger("swiglu", lambda ops: lambda: ops.swiglu_backward(gate, up, dy)),
    }
    ours = partial(library.call, "swiglu_backward", rows, cols, dy, gate, up, *outputs)
    return Contest(ours, peers, lambda: outputs, lambda: swiglu_backward(dy.float(), gate.float(), up.float()))


CASES = [
    Case(f"swiglu_fwd/{ROWS}x{COLS}", 6 * ROWS * COLS, partial(forward, ROWS, COLS)),
    Case(f"swiglu_bwd/{ROWS}x{COLS}", 10 * ROWS * COLS, partial(backward, ROWS, COLS)),
]
