"""The summed focal loss of a RetinaNet batch over the number of positives, and its gradient."""

from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from ..case import Case, Contest, loss_and_gradient, poisoned, random
from ..library import Library

#: Of an 800 x 800 image.
ANCHORS = 120087
ALPHA = 0.25
BACKGROUND, IGNORED = -1, -2


def element_losses(logits: Tensor, targets: Tensor, gamma: float) -> Tensor:
    p = torch.sigmoid(logits)
    miss = torch.lerp(p, 1 - p, targets)
    weight = ALPHA * targets + (1 - ALPHA) * (1 - targets)
    return weight * miss**gamma * binary_cross_entropy_with_logits(logits, targets, reduction="none")


def one_hot(labels: Tensor, cols: int) -> Tensor:
    return labels[:, None] == torch.arange(cols, device=labels.device)


def loss_of_labels(logits: Tensor, labels: Tensor, positives: Tensor, gamma: float) -> Tensor:
    """Masks the ignored rows. Selecting the others would wait for the GPU."""
    losses = element_losses(logits, one_hot(labels, logits.shape[1]).to(logits.dtype), gamma)
    return torch.where(labels[:, None] == IGNORED, 0, losses).sum(dtype=torch.float32) / positives


def loss_of_targets(logits: Tensor, targets: Tensor, positives: Tensor, gamma: float) -> Tensor:
    return element_losses(logits, targets.to(logits.dtype), gamma).sum(dtype=torch.float32) / positives


def with_grad(rows: int, cols: int, dtype: torch.dtype, gamma: float, form: str, library: Library) -> Contest:
    """One anchor in 200 has an object, and as many are ignored. The logits start near the usual prior of 0.01."""
    logits, chance = random(rows, cols, dtype=dtype) - 4.6, torch.rand(rows, device="cuda")
    classes = torch.randint(cols, (rows,), device="cuda")
    labels = torch.where(chance < 0.005, classes, torch.where(chance < 0.01, IGNORED, BACKGROUND))
    positives = (labels >= 0).sum().clamp(min=1).float()
    function, targets = (
        (loss_of_labels, labels) if form == "labels" else (loss_of_targets, one_hot(labels, cols).to(dtype))
    )

    outputs = [poisoned(1, dtype=torch.float32), poisoned(rows, cols, dtype=dtype)]
    optimized = torch.compile(function, dynamic=False, fullgraph=True)
    peers = {
        "PyTorch": lambda: loss_and_gradient(function, logits, targets, positives, gamma),
        "torch.compile": lambda: loss_and_gradient(optimized, logits, targets, positives, gamma),
    }
    name = f"focal_{form}_{str(dtype).removeprefix('torch.')}"
    ours = partial(library.call, name, rows, cols, round(10 * gamma), logits, targets, positives, *outputs)
    return Contest(
        ours, peers, lambda: outputs, lambda: loss_and_gradient(function, logits.float(), targets, positives, gamma)
    )


def case(suffix: str, rows: int, cols: int, dtype: torch.dtype, gamma: float = 2, form: str = "labels") -> Case:
    target_bytes = 8 if form == "labels" else dtype.itemsize * cols
    return Case(
        f"focal_loss_and_grad{suffix}/{rows}x{cols}",
        rows * (2 * dtype.itemsize * cols + target_bytes),
        partial(with_grad, rows, cols, dtype, gamma, form),
    )


CASES = [
    case("", 16 * ANCHORS, 80, torch.bfloat16),
    case("", 15 * ANCHORS, 91, torch.bfloat16),
    case("", 4 * ANCHORS, 264, torch.bfloat16),
    case("", 256 * ANCHORS, 1, torch.bfloat16),
    case("_fp32", 8 * ANCHORS, 91, torch.float32),
    case("_gamma1.5", 16 * ANCHORS, 80, torch.bfloat16, gamma=1.5),
    case("_dense", 8 * ANCHORS, 91, torch.bfloat16, form="dense"),
]
