"""Which dtype an op runs in, where its tensors or autocast disagree."""

import torch
from torch import Tensor


def product_dtype(x: Tensor) -> torch.dtype:
    """Autocast lowers the matrix products, as it does PyTorch's. Like those, it leaves float64 and integers alone."""
    kind = x.device.type
    lowered = kind in ("cuda", "cpu") and torch.is_autocast_enabled(kind)
    if lowered and x.dtype in (torch.float32, torch.float16, torch.bfloat16):
        return torch.get_autocast_dtype(kind)
    return x.dtype


def factor(x: Tensor) -> Tensor:
    dtype = product_dtype(x)
    return x if x.dtype == dtype else x.to(dtype)


def factors(x: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    """A float32 weight follows 16-bit activations without autocast too."""
    x = factor(x)
    lowered = weight.dtype == torch.float32 and x.dtype in (torch.float16, torch.bfloat16)
    return x, weight.to(x.dtype) if lowered else factor(weight)


def promoted(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    if a.dtype == b.dtype:
        return a, b
    dtype = torch.promote_types(a.dtype, b.dtype)
    return a.to(dtype), b.to(dtype)
