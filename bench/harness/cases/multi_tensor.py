"""Ops over lists of fp32 tensors. The flat vectors are bf16."""

import math
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from ..case import Call, Case, Contest, poisoned, random, same_bytes
from ..library import Library
from ..lists import LISTS, DeviceList, in_batches

#: The first tensor moves all others off their alignment in a flat vector.
SHIFTED_LISTS = {"gpt2-124M_shifted": [1, *LISTS["gpt2-124M"]]}
#: Repeated calls in place neither overflow nor vanish with these.
FACTOR, A, B = -1.0, 0.1, 0.9


def each_norm(order: float, tensors: list[Tensor]) -> Tensor:
    return torch.stack(torch._foreach_norm(tensors, order))


def whole_norm(name: str, order: float, sizes: list[int], library: Library) -> Contest:
    grads, norm = DeviceList(library, sizes), poisoned(1, dtype=torch.float32)

    def total_norm(tensors: list[Tensor]) -> Tensor:
        return each_norm(order, tensors).norm(order)

    batch_norms = in_batches(total_norm, [grads.tensors])
    peers: dict[str, Call] = {
        "PyTorch": lambda: total_norm(grads.tensors),
        "torch.compile": lambda: torch.stack(batch_norms()).norm(order),
    }
    ours = partial(library.call, name, grads.handle, norm)
    return Contest(ours, peers, lambda: [norm], lambda: [grads.joined().double().norm(order)])


def l2_norm_per_tensor(sizes: list[int], library: Library) -> Contest:
    grads, norms = DeviceList(library, sizes), poisoned(len(sizes), dtype=torch.float32)
    peers: dict[str, Call] = {
        "PyTorch": lambda: torch._foreach_norm(grads.tensors),
        "torch.compile": in_batches(lambda tensors: torch._foreach_norm(tensors), [grads.tensors]),
    }
    ours = partial(library.call, "l2_norm_per_tensor", grads.handle, norms)
    return Contest(ours, peers, lambda: [norms], lambda: [each_norm(2, [each.double() for each in grads.tensors])])


def all_finite(tensors: list[Tensor]) -> Tensor:
    return torch.stack([each.isfinite().all() for each in tensors]).all()


def check_finite(sizes: list[int], library: Library) -> Contest:
    grads, flag = DeviceList(library, sizes), poisoned(1, dtype=torch.int32)
    grads.tensors[-1][-1] = math.inf
    batches = in_batches(all_finite, [grads.tensors])
    peers: dict[str, Call] = {
        # The gradient scaler's own check also writes the tensors, so this is the faster way to only look.
        "PyTorch": lambda: each_norm(math.inf, grads.tensors).isfinite().all(),
        "torch.compile": lambda: torch.stack(batches()).all(),
    }
    ours = partial(library.call, "check_finite", grads.handle, flag)
    return Contest(ours, peers, lambda: [flag], lambda: [torch.ones_like(flag)], [same_bytes])


def check_and_scale(tensors: list[Tensor], factor: Tensor) -> Tensor:
    is_finite = all_finite(tensors)
    torch._foreach_mul_(tensors, factor)
    return is_finite


def unscale(sizes: list[int], library: Library) -> Contest:
    grads, flag = DeviceList(library, sizes), poisoned(1, dtype=torch.int32)
    factor, found = torch.tensor(FACTOR, device="cuda"), torch.zeros((), device="cuda")
    batches = in_batches(check_and_scale, [grads.tensors], factor)
    peers: dict[str, Call] = {
        "PyTorch": lambda: torch._amp_foreach_non_finite_check_and_unscale_(grads.tensors, found, factor),
        "torch.compile": lambda: torch.stack(batches()).all(),
    }
    return Contest(
        partial(library.call, "unscale", grads.handle, factor, flag),
        peers,
        lambda: [grads.joined(), flag],
        lambda: [grads.joined() * factor, torch.zeros_like(flag)],
        [same_bytes, same_bytes],
    )


def moving_average(x: list[Tensor], y: list[Tensor]) -> None:
    """A and B add up to 1, which lets PyTorch do it in one pass too."""
    torch._foreach_lerp_(y, x, A)


def axpby(sizes: list[int], library: Library) -> Contest:
    x, y = DeviceList(library, sizes), DeviceList(library, sizes)
    a, b = torch.tensor([A, B], device="cuda")
    peers: dict[str, Call] = {
        "PyTorch": lambda: moving_average(x.tensors, y.tensors),
        "torch.compile": in_batches(moving_average, [x.tensors, y.tensors]),
    }
    ours = partial(library.call, "axpby", a, x.handle, b, y.handle)
    return Contest(ours, peers, lambda: [y.joined()], lambda: [A * x.joined().double() + B * y.joined().double()])


def copy_each(to: list[Tensor], tensors: list[Tensor]) -> None:
    torch._foreach_copy_(to, tensors)


def flatten(sizes: list[int], library: Library) -> Contest:
    grads, flat = DeviceList(library, sizes), poisoned(sum(sizes))
    peers: dict[str, Call] = {
        "PyTorch": partial(copy_each, list(flat.split(sizes)), grads.tensors),
        # Each batch of tensors fills a bucket of its own.
        "torch.compile": in_batches(lambda tensors: torch.cat([each.bfloat16() for each in tensors]), [grads.tensors]),
    }
    ours = partial(library.call, "flatten", grads.handle, flat)
    return Contest(ours, peers, lambda: [flat], lambda: [grads.joined().bfloat16()], [same_bytes])


def unflatten(sizes: list[int], library: Library) -> Contest:
    grads, flat = DeviceList(library, sizes), random(sum(sizes))
    parts = list(flat.split(sizes))
    peers: dict[str, Call] = {
        "PyTorch": partial(copy_each, grads.tensors, parts),
        "torch.compile": in_batches(copy_each, [grads.tensors, parts]),
    }
    ours = partial(library.call, "unflatten", flat, grads.handle)
    return Contest(ours, peers, lambda: [grads.joined()], lambda: [flat.float()], [same_bytes])


GPT2 = {"gpt2-124M": LISTS["gpt2-124M"]}
#: With the bytes of an element, and the lists.
OPS: dict[str, tuple[Callable[[list[int], Library], Contest], int, dict[str, list[int]]]] = {
    "l2_norm": (partial(whole_norm, "l2_norm", 2), 4, LISTS),
    "l2_norm_per_tensor": (l2_norm_per_tensor, 4, LISTS),
    "infinity_norm": (partial(whole_norm, "infinity_norm", math.inf), 4, GPT2),
    "check_finite": (check_finite, 4, GPT2),
    "unscale": (unscale, 8, LISTS),
    "axpby": (axpby, 12, GPT2),
    "flatten": (flatten, 6, GPT2 | SHIFTED_LISTS),
    "unflatten": (unflatten, 6, GPT2 | SHIFTED_LISTS),
}
CASES = [
    Case(f"{op}/{name}", bytes_per_element * sum(sizes), partial(make, sizes))
    for op, (make, bytes_per_element, lists) in OPS.items()
    for name, sizes in lists.items()
]
