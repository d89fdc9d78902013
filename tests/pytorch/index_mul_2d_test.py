"""index_mul_2d and its two gradients beside autograd's, which runs in float64."""

from collections.abc import Sequence

import torch
from library import Library, poisoned_like, run
from torch import Tensor


def check_call(
    library: Library, name: str, leading: Sequence[object], inputs: Sequence[Tensor], expected: Sequence[Tensor]
) -> None:
    outputs = [poisoned_like(each.detach().float().contiguous()) for each in expected]
    library.call(name, *leading, *(each.detach().float() for each in inputs), *outputs)
    for got, want in zip(outputs, expected, strict=True):
        # A sum's error follows its terms, not its value.
        torch.testing.assert_close(got.double(), want, rtol=0, atol=2e-6 * float(want.detach().abs().max()))


def check_autograd_twice(library: Library) -> None:
    for rows, cols, tokens in [(5000, 64, 300), (3001, 64, 5), (100, 67, 1000)]:
        indices = (torch.rand(rows) ** 3 * tokens).long()
        table, ddtable = (torch.randn(tokens, cols).double().requires_grad_() for _ in range(2))
        x, dy, ddx = (torch.randn(rows, cols).double().requires_grad_() for _ in range(3))

        y = table[indices] * x
        first = torch.autograd.grad(y, (table, x), dy, create_graph=True)
        second = torch.autograd.grad(first, (dy, table, x), (ddtable, ddx))

        leading = (rows, cols, tokens, indices)
        check_call(library, "forward", leading, (table, x), [y])
        check_call(library, "backward", leading, (dy, table, x), first)
        check_call(library, "double_backward", leading, (ddtable, ddx, dy, table, x), second)


if __name__ == "__main__":
    run(check_autograd_twice)
