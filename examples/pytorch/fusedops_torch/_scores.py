"""What softmax and attention share: windows, and tensors that broadcast over the scores."""

import torch
from torch import Tensor

from ._loader.calls import Shape

#: How many keys a query sees to the left and to the right of the one that it faces. None is all of them.
Window = tuple[int | None, int | None]
OPEN = -1
#: Options travel as doubles, and this is wider than any tensor.
WIDEST = 2**53


def sides_of(name: str, window: Window | None, causal: bool) -> tuple[int, int]:
    left, right = (None, None) if window is None else window
    if (left is not None and left < 0) or (right is not None and right < 0):
        raise ValueError(f"fusedops: {name}: the window is {window}, each side must be None or at least 0")
    left, right = (OPEN if side is None or side > WIDEST else side for side in (left, right))
    return left, 0 if causal else right


def over_scores(what: str, tensor: Tensor, scores: Shape) -> Tensor:
    """A view with as many axes as the scores, and with all keys."""
    shape = (1,) * (len(scores) - tensor.ndim) + tuple(tensor.shape)
    if len(shape) > len(scores) or any(own != 1 and own != full for own, full in zip(shape, scores, strict=True)):
        raise ValueError(f"fusedops: {what} has the shape {tuple(tensor.shape)}, it must broadcast to {tuple(scores)}")
    return tensor.expand(*shape[:-1], scores[-1])


def summed_to(gradient: Tensor, shape: Shape) -> Tensor:
    """Sums over the axes that were broadcast. The result is float32."""
    axes = [axis for axis, extent in enumerate(shape) if extent == 1]
    return gradient.sum(axes, keepdim=True, dtype=torch.float32) if axes else gradient.float()
