"""Mean cross entropy and its gradient."""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from ..case import Call, Case, Contest, liger, loss_and_gradient, poisoned, random
from ..library import Library

ROWS = 4096


def upcast_loss(logits: Tensor, labels: Tensor) -> Tensor:
    return cross_entropy(logits.float(), labels)


def liger_kernel(logits: Tensor, labels: Tensor, ops: Any) -> Call:
    """The kernel as Liger's wrapper launches it. The wrapper also waits for the GPU, so it is slower and no graph."""
    rows, cols = logits.shape
    losses = torch.zeros(rows, device="cuda")
    unused = dict.fromkeys(["weight_ptr", "z_loss_ptr", "token_accuracy_ptr", "predicted_tokens_ptr", "softcap"])
    switched_off = dict.fromkeys(
        ["RETURN_Z_LOSS", "RETURN_TOKEN_ACCURACY", "RETURN_PREDICTED_TOKENS", "HAS_WEIGHT", "HAS_SOFTCAPPING"], False
    )

    def call() -> Tensor:
        ops.liger_cross_entropy_kernel[(rows,)](
            X_ptr=logits,
            X_stride=cols,
            Y_ptr=labels,
            Y_stride=1,
            loss_ptr=losses,
            loss_stride=1,
            token_accuracy_stride=0,
            predicted_tokens_stride=0,
            n_cols=cols,
            n_non_ignore=rows,
            sum_non_ignore_weight=rows,
            ignore_index=-100,
            weight_sum=0.0,
            lse_square_scale=0.0,
            label_smoothing=0.0,
            reduction="mean",
            BLOCK_SIZE=min(ops.MAX_FUSED_SIZE, 1 << (cols - 1).bit_length()),
            HAS_GRADIENTS=True,
            num_warps=32,
            **unused,
            **switched_off,
        )
        return losses.sum()

    return call


def with_grad(rows: int, cols: int, library: Library) -> Contest:
    logits, labels = random(rows, cols), torch.randint(cols, (rows,), device="cuda")
    outputs = [poisoned(1, dtype=torch.float32), poisoned(rows, cols)]
    optimized = torch.compile(upcast_loss, dynamic=False, fullgraph=True)
    peers = {
        "PyTorch": lambda: loss_and_gradient(cross_entropy, logits, labels),
        "torch.compile": lambda: loss_and_gradient(optimized, logits, labels),
        # Last, because it overwrites the logits.
        **liger("cross_entropy", partial(liger_kernel, logits, labels)),
    }
    ours = partial(library.call, "cross_entropy_with_grad", rows, cols, logits, labels, *outputs)
    return Contest(ours, peers, lambda: outputs, lambda: loss_and_gradient(cross_entropy, logits.float(), labels))


CASES = [
    Case(f"cross_entropy_loss_and_grad/{ROWS}x{cols}", 4 * ROWS * cols, partial(with_grad, ROWS, cols))
    for cols in (32000, 50257, 128256, 262144)
]
