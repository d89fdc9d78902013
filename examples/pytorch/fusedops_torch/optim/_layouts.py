"""The kernels see a tensor as a run of memory, so a parameter, its gradient and its states must share one order."""

import torch

Strides = tuple[int, ...]


def dense_strides(tensor: torch.Tensor) -> Strides:
    """The tensor's own if it has no gaps, and else those that keep the order of its axes."""
    strides, run = list(tensor.stride()), 1
    if tensor.is_contiguous():
        return tuple(strides)
    for axis in sorted(range(tensor.dim()), key=tensor.stride):
        if tensor.shape[axis] > 1:
            strides[axis] = run
            run *= tensor.shape[axis]
    return tuple(strides)


def has_strides(tensor: torch.Tensor, strides: Strides) -> bool:
    own = tensor.stride()
    return own == strides or all(size == 1 or a == b for size, a, b in zip(tensor.shape, own, strides, strict=True))


def overlaps_itself(tensor: torch.Tensor) -> bool:
    """True unless each axis steps over all those inside it, as it does in any slice of a dense tensor."""
    if tensor.is_contiguous():
        return False
    reach = 0
    for stride, size in sorted(zip(tensor.stride(), tensor.shape, strict=True)):
        if size > 1 and stride <= reach:
            return True
        reach += stride * (size - 1)
    return False


def empty_for(param: torch.Tensor, dtype: torch.dtype | None = None) -> torch.Tensor:
    return torch.empty_strided(param.shape, dense_strides(param), dtype=dtype or param.dtype, device=param.device)
