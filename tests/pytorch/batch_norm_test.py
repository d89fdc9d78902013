"""Batch norm against torch.nn.functional.batch_norm and its autograd in float64, in both memory formats."""

from itertools import product

import torch
from library import Library, poisoned_like, run
from torch import Tensor
from torch.nn import functional

SHAPES = [(8, 16, 7, 7), (3, 3, 33, 31), (4, 5, 32, 32), (33, 70, 1, 1)]
GPU_SHAPES = [(64, 256, 56, 56), (128, 2048, 7, 7), (33, 3, 299, 299), (64, 96, 14, 14)]
MOMENTUM = 0.25
#: A sum of more terms may cancel by more than float's accuracy leaves room for. `long_sums_that_cancel` has that case.
LONG_CHANNEL = 1 << 20


def assert_close(name: str, got: Tensor, want: Tensor) -> None:
    """Against the largest value, because sums and differences cancel."""
    limit = 1e-5 * float(want.abs().max())
    torch.testing.assert_close(
        got.double(), want.double(), rtol=0, atol=limit, msg=lambda problem: f"{name}: {problem}"
    )


def draw(shape: tuple[int, ...], memory_format: torch.memory_format) -> Tensor:
    return (torch.randn(shape) * 2 + torch.randn(shape[1], 1, 1)).contiguous(memory_format=memory_format)


def compare(library: Library, shape: tuple[int, ...], channels_last: bool, fusion: str) -> None:
    """Two steps of training and then one of evaluation, which uses what they left in the running statistics."""
    batch, channels, height, width = shape
    layout = (int(channels_last), batch, channels, height * width)
    memory_format = torch.channels_last if channels_last else torch.contiguous_format
    relu, has_residual = fusion != "none", fusion == "add_relu"
    weight, bias = (torch.randn(channels, requires_grad=True) for _ in range(2))
    running = torch.stack([torch.zeros(channels), torch.ones(channels)])
    their_mean, their_var = (row.double() for row in running)

    for training in (True, True, False):
        x, residual = (draw(shape, memory_format).requires_grad_() for _ in range(2))
        dy = draw(shape, memory_format)
        if batch * height * width > LONG_CHANNEL:
            dy += x.detach()
        want = functional.batch_norm(
            x.double(), their_mean, their_var, weight.double(), bias.double(), training, MOMENTUM
        )
        want = want + residual if has_residual else want
        dy[want.abs() < 1e-3] = 0  # there, rounding decides the gate
        want = want.relu() if relu else want
        gradients = torch.autograd.grad(want, [x, weight, bias, residual], dy.double(), allow_unused=True)

        y, dx, dweight, dbias, saved = map(poisoned_like, (x, x, weight, bias, running))
        dresidual = poisoned_like(x) if has_residual else None
        flags = (*layout, int(training), int(relu))
        addend = residual if has_residual else None
        library.call("batch_norm", *flags, MOMENTUM, x, addend, weight, bias, running, saved, y)
        library.call("batch_norm_backward", *flags, dy, x, y, weight, bias, saved, dx, dresidual, dweight, dbias)

        names = ["y", "running_mean", "running_var", "dx", "dweight", "dbias", "dresidual"]
        ours = [y, running[0], running[1], dx, dweight, dbias, dresidual]
        for name, got, theirs in zip(names, ours, [want.detach(), their_mean, their_var, *gradients], strict=True):
            if got is not None:
                assert_close(f"{name} of {shape}, {channels_last=}, {fusion}, {training=}", got, theirs)


def forward_and_backward(library: Library) -> None:
    shapes = SHAPES + GPU_SHAPES if library.workspace.is_cuda else SHAPES
    for shape, channels_last, fusion in product(shapes, (False, True), ("none", "relu", "add_relu")):
        compare(library, shape, channels_last, fusion)


def dweight_of(x: Tensor, dy: Tensor) -> Tensor:
    weight = torch.ones(x.shape[1], dtype=x.dtype, requires_grad=True)
    y = functional.batch_norm(x, None, None, weight, torch.zeros_like(weight), training=True)
    return torch.autograd.grad(y, weight, dy)[0]


def long_sums_that_cancel(library: Library) -> None:
    """dweight takes the rounding of the float mean times the sum of dy, which outgrows it in a long channel.

    The dbias of a centred dy can be anywhere near zero, so its error is held against the size of its terms.
    """
    shape = (33, 64, 299, 299) if library.workspace.is_cuda else (4, 32, 64, 64)
    for memory_format in (torch.contiguous_format, torch.channels_last):
        x, dy = draw(shape, memory_format), draw(shape, memory_format)
        weight, bias, running = torch.ones(shape[1]), torch.zeros(shape[1]), torch.ones(2, shape[1])
        y, dx, dweight, dbias, saved = map(poisoned_like, (x, x, weight, bias, running))
        flags = (int(memory_format == torch.channels_last), shape[0], shape[1], shape[2] * shape[3], 1, 0)
        library.call("batch_norm", *flags, MOMENTUM, x, None, weight, bias, running, saved, y)
        library.call("batch_norm_backward", *flags, dy, x, y, weight, bias, saved, dx, None, dweight, dbias)
        exact = dweight_of(x.double(), dy.double())
        ours, theirs = (float((each - exact).norm() / exact.norm()) for each in (dweight, dweight_of(x, dy)))
        print(f"{memory_format}: the error of dweight is {ours:.2g}, PyTorch's in float {theirs:.2g}")
        assert ours <= 2 * theirs

        # Centred in float, all terms would end in the mean's bits, which biases any float sum, even a pairwise one.
        centred = torch.randn_like(dy, dtype=torch.float64) * 2
        dy = (centred - centred.mean((0, 2, 3), keepdim=True)).float()
        library.call("batch_norm_backward", *flags, dy, x, y, weight, bias, saved, dx, None, dweight, dbias)
        errors = (dbias - dy.double().sum((0, 2, 3))).abs() / dy.double().square().sum((0, 2, 3)).sqrt()
        print(f"{memory_format}: the error of dbias is {float(errors.max()):.2g} of the norm of dy")
        assert errors.max() <= 16 * torch.finfo(torch.float32).eps


if __name__ == "__main__":
    run(forward_and_backward, long_sums_that_cancel)
