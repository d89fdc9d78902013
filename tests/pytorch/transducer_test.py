"""The transducer loss beside torchaudio's rnnt_loss, and both beside float64."""

import importlib
from dataclasses import dataclass, replace
from itertools import product

import torch
from library import Library, poisoned_like, run
from torch import Tensor

REDUCTIONS = ["none", "sum", "mean"]


@dataclass
class Problem:
    logits: Tensor
    labels: Tensor
    frame_lengths: Tensor
    label_lengths: Tensor
    blank: int = -1
    clamp: float = -1.0
    reduction: str = "none"
    fused_log_softmax: bool = True
    dloss: Tensor | None = None


def drawn(batch: int, frames: int, labels: int, classes: int, spread: float = 1.0) -> Problem:
    """torchaudio wants a sample of each maximal length. No label is the first class or the last, which may be blank."""
    frame_lengths = torch.randint(frames // 2, frames + 1, (batch,), dtype=torch.int32)
    label_lengths = torch.randint(1, labels + 1, (batch,), dtype=torch.int32)
    frame_lengths[0], label_lengths[0] = frames, labels
    targets = torch.randint(1, classes - 1, (batch, labels), dtype=torch.int32)
    return Problem(spread * torch.randn(batch, frames, labels + 1, classes), targets, frame_lengths, label_lengths)


def node_mask(problem: Problem) -> Tensor:
    _, frames, positions, _ = problem.logits.shape
    has_frame = torch.arange(frames) < problem.frame_lengths[:, None]
    has_position = torch.arange(positions) <= problem.label_lengths[:, None]
    return has_frame[:, :, None] & has_position[:, None, :]


def ours(library: Library, problem: Problem, packed: bool = False) -> tuple[Tensor, Tensor]:
    batch, frames, positions, classes = problem.logits.shape
    logits = problem.logits[node_mask(problem)] if packed else problem.logits.view(-1, classes)
    loss, gradient = torch.full((batch if problem.reduction == "none" else 1,), torch.nan), poisoned_like(logits)
    library.call(
        "transducer_loss",
        *(batch, frames, positions - 1, len(logits), classes, packed),
        *(logits, problem.labels, problem.frame_lengths, problem.label_lengths),
        *(problem.blank, problem.clamp, REDUCTIONS.index(problem.reduction), problem.fused_log_softmax),
        *(problem.dloss, torch.empty(4 * len(logits)), loss, gradient),
    )
    if packed:
        gradient = torch.zeros_like(problem.logits).index_put((node_mask(problem),), gradient)
    return loss, gradient.view_as(problem.logits)


def torchaudios(problem: Problem) -> tuple[Tensor, Tensor]:
    leaf = problem.logits.clone().requires_grad_()
    rnnt_loss = importlib.import_module("torchaudio.functional").rnnt_loss
    options = (problem.blank, problem.clamp, problem.reduction, problem.fused_log_softmax)
    loss = rnnt_loss(leaf, problem.labels, problem.frame_lengths, problem.label_lengths, *options).view(-1)
    upstream = torch.ones_like(loss) if problem.dloss is None else problem.dloss
    return loss.detach(), torch.autograd.grad(loss, leaf, upstream)[0]


def in_float64(problem: Problem) -> tuple[Tensor, Tensor]:
    """Of one sample of full length. Within a frame, the recursion is a cumulative sum."""
    leaf = problem.logits[0].double().requires_grad_()
    log_probabilities = leaf.log_softmax(-1)
    blanks = log_probabilities[:, :, problem.blank]
    labels = log_probabilities[:, torch.arange(problem.labels.shape[1]), problem.labels[0].long()]
    ascents = torch.nn.functional.pad(labels.cumsum(-1), (1, 0))
    alpha = ascents[0]
    for frame in range(1, len(leaf)):
        alpha = (alpha + blanks[frame - 1] - ascents[frame]).logcumsumexp(-1) + ascents[frame]
    loss = -(alpha[-1] + blanks[-1, -1])
    return loss.detach(), torch.autograd.grad(loss, leaf)[0]


def matches_torchaudio(library: Library) -> None:
    """The tolerance is for torchaudio's own error: a few last places of a loss near 64."""
    either = (False, True)
    for index, (reduction, fused, packed, separate) in enumerate(product(REDUCTIONS, either, either, either)):
        problem = drawn(3, 12, 5, 16 + index)
        problem.blank, problem.reduction, problem.fused_log_softmax = -(index % 3 % 2), reduction, fused
        if not fused:
            problem.logits = problem.logits.log_softmax(-1)
        if separate:
            problem.dloss = torch.tensor([-1.0, 0.5, 1.0][: 3 if reduction == "none" else 1])
        torch.testing.assert_close(ours(library, problem, packed), torchaudios(problem), rtol=1e-5, atol=5e-5)


def clamps_as_torchaudio(library: Library) -> None:
    """As its CPU kernel does. Its CUDA kernel applies only the lower bound."""
    problem = drawn(3, 12, 5, 16)
    problem.clamp, problem.reduction, problem.dloss = 0.05, "mean", torch.tensor([-2.0])
    on_cpu = replace(problem, **{name: t.cpu() for name, t in vars(problem).items() if isinstance(t, Tensor)})
    torch.testing.assert_close(ours(library, problem), torchaudios(on_cpu), rtol=1e-5, atol=5e-5, check_device=False)


def is_more_accurate_than_torchaudio(library: Library) -> None:
    problem = drawn(1, 256, 64, 32, spread=4.0)
    exact_loss, exact_gradient = in_float64(problem)
    our_loss, our_gradient = ours(library, problem)
    our_error = float((our_gradient[0] - exact_gradient).abs().max())
    their_error = float((torchaudios(problem)[1][0] - exact_gradient).abs().max())
    print(f"loss {float(exact_loss):.0f}; largest gradient error {our_error:.2g}, torchaudio's {their_error:.2g}")
    torch.testing.assert_close(our_loss[0].double(), exact_loss, rtol=2**-22, atol=0)
    assert our_error < their_error / 4


if __name__ == "__main__":
    run(matches_torchaudio, clamps_as_torchaudio, is_more_accurate_than_torchaudio, needs=["torchaudio"])
