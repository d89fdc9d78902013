"""Mean cross entropy of a linear layer's logits, and the gradients of its input and weight."""

from collections.abc import Callable
from functools import partial
from typing import Any
from unittest import mock

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, linear

from ..case import Call, Case, Contest, liger, poisoned, random
from ..library import Library

#: Gives Liger chunks about as tall as ours. Its default of 1 makes them an eighth of that.
LIGER_CHUNK_MEMORY = 8


def plain_loss(x: Tensor, weight: Tensor, labels: Tensor) -> Tensor:
    return cross_entropy(linear(x, weight), labels)


def upcast_loss(x: Tensor, weight: Tensor, labels: Tensor) -> Tensor:
    return cross_entropy(linear(x, weight).float(), labels)


def loss_and_gradients(function: Callable[..., Tensor], x: Tensor, weight: Tensor, labels: Tensor) -> list[Tensor]:
    leaves = [x.detach().requires_grad_(), weight.detach().requires_grad_()]
    loss = function(*leaves, labels)
    return [loss.detach(), *torch.autograd.grad(loss, leaves)]


def liger_forward(x: Tensor, weight: Tensor, labels: Tensor, ops: Any) -> Call:
    """Forward gives the gradients too. It would wait for the GPU to count the labels, so it is told their number."""
    leaves = [x.detach().requires_grad_(), weight.detach().requires_grad_()]

    def call() -> Any:
        with torch.no_grad(), mock.patch.object(Tensor, "item", return_value=len(labels)):
            return ops.fused_linear_cross_entropy_forward(*leaves, labels, chunk_mem_const=LIGER_CHUNK_MEMORY)

    return call


def with_grad(rows: int, width: int, classes: int, library: Library) -> Contest:
    x, weight = random(rows, width), random(classes, width) * width**-0.5
    labels = torch.randint(classes, (rows,), device="cuda")
    outputs = [poisoned(1, dtype=torch.float32), poisoned(rows, width), poisoned(classes, width)]
    size = torch.zeros(1, dtype=torch.int64)
    library.call("linear_cross_entropy_bytes", rows, width, classes, size)
    workspace = torch.empty(int(size), dtype=torch.uint8, device="cuda")
    arguments = [rows, width, classes, workspace, len(workspace), x, weight, labels, *outputs]
    optimized = torch.compile(upcast_loss, dynamic=False, fullgraph=True)
    peers = {
        "PyTorch": lambda: loss_and_gradients(plain_loss, x, weight, labels),
        "torch.compile": lambda: loss_and_gradients(optimized, x, weight, labels),
        **liger("fused_linear_cross_entropy", partial(liger_forward, x, weight, labels)),
    }
    ours = partial(library.call, "linear_cross_entropy_with_grad", *arguments)
    return Contest(
        ours, peers, lambda: outputs, lambda: loss_and_gradients(plain_loss, x.float(), weight.float(), labels)
    )


CASES = [
    Case(f"linear_cross_entropy/T{t}_H{h}_V{v}", 4 * (t + v) * h, partial(with_grad, t, h, v), 6 * t * h * v)
    for t, h, v in ((8192, 4096, 128256), (32768, 768, 50257))
]
