"""SwiGLU on separate gate and up tensors, and GELU with and without a bias."""

from functools import partial

import torch
from torch import Tensor

from ..case import Case, Contest, eager_and_compiled, liger, poisoned, random
from ..library import Library

ROWS, COLS = 16384, 14336
GELU_ROWS, GELU_COLS = 32768, 4096
#: By PyTorch's name for the approximation.
BIAS_GELUS = {"none": "bias_gelu", "tanh": "bias_gelu_tanh"}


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


def bias_gelu_forward(rows: int, cols: int, approximate: str, library: Library) -> Contest:
    def bias_gelu(x: Tensor, bias: Tensor) -> list[Tensor]:
        return [torch.nn.functional.gelu(x + bias, approximate=approximate)]

    x, bias, y = random(rows, cols), random(cols), poisoned(rows, cols)
    ours = partial(library.call, BIAS_GELUS[approximate], rows, cols, x, bias, y)
    return Contest(ours, eager_and_compiled(bias_gelu, x, bias), lambda: [y], lambda: bias_gelu(x.float(), bias))


def bias_gelu_backward(rows: int, cols: int, approximate: str, library: Library) -> Contest:
    def gradients(dy: Tensor, x: Tensor, bias: Tensor) -> list[Tensor]:
        dx = torch.ops.aten.gelu_backward(dy, x + bias, approximate=approximate)
        return [dx, dx.sum(0)]

    dy, x, bias = random(rows, cols), random(rows, cols), random(cols)
    outputs = [poisoned(rows, cols), poisoned(cols)]
    ours = partial(library.call, f"{BIAS_GELUS[approximate]}_backward", rows, cols, dy, x, bias, *outputs)
    peers = eager_and_compiled(gradients, dy, x, bias)
    return Contest(ours, peers, lambda: outputs, lambda: gradients(dy.float(), x.float(), bias))


CASES = [
    Case(f"swiglu_fwd/{ROWS}x{COLS}", 6 * ROWS * COLS, partial(forward, ROWS, COLS)),
    Case(f"swiglu_bwd/{ROWS}x{COLS}", 10 * ROWS * COLS, partial(backward, ROWS, COLS)),
    Case(f"gelu_fwd/{GELU_ROWS}x{GELU_COLS}", 4 * GELU_ROWS * GELU_COLS, gelu_forward),
    Case(f"gelu_bwd_bias_grad/{GELU_ROWS}x{GELU_COLS}", 6 * GELU_ROWS * GELU_COLS, gelu_backward),
    *(
        Case(f"{name}_{direction}/{ROWS}x{COLS}", size * ROWS * COLS, partial(make, ROWS, COLS, approximate))
        for approximate, name in BIAS_GELUS.items()
        for direction, size, make in [("fwd", 4, bias_gelu_forward), ("bwd_dbias", 6, bias_gelu_backward)]
    ),
]
