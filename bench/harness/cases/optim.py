"""AdamW and the global norm over fp32 parameter lists."""

import ctypes
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ..case import Call, Case, Contest, poisoned, random
from ..library import Library

GPT2_LAYER = [768 * 2304, 2304, 768 * 768, 768, 768 * 3072, 3072, 3072 * 768, 768, 768, 768, 768, 768]
LISTS = {"gpt2-124M": [50257 * 768, *GPT2_LAYER * 12], "4000x8192": [8192] * 4000}
BETA1, BETA2, EPS, WEIGHT_DECAY = 0.9, 0.999, 1e-8, 1e-2
# Compiling thousands of tensors into one function takes many minutes, so long lists reuse one for a batch of them.
COMPILED_BATCH = 200


class DeviceList:
    """Random tensors, and the fusedops list of them."""

    def __init__(self, library: Library, sizes: list[int], positive: bool = False) -> None:
        self.tensors = [random(size, dtype=torch.float32) for size in sizes]
        if positive:
            torch._foreach_abs_(self.tensors)
        views = torch.tensor([(tensor.data_ptr(), tensor.numel()) for tensor in self.tensors])
        self.table = torch.empty(32 * len(sizes) + 1024, dtype=torch.uint8, device="cuda")
        self.handle = ctypes.create_string_buffer(256)
        library.call("make_list", views, len(sizes), self.table, self.table.numel(), self.handle)

    def joined(self) -> Tensor:
        return torch.cat(self.tensors)


def in_batches(function: Callable[..., Any], lists: list[list[Tensor]], *shared: Tensor) -> Callable[[], list[Any]]:
    optimized = torch.compile(function, dynamic=False, fullgraph=True)
    starts = range(0, len(lists[0]), COMPILED_BATCH)
    return lambda: [optimized(*(each[i : i + COMPILED_BATCH] for each in lists), *shared) for i in starts]


def adamw_step(g: list[Tensor], p: list[Tensor], m: list[Tensor], v: list[Tensor], step: Tensor, lr: Tensor) -> None:
    torch._foreach_lerp_(m, g, 1 - BETA1)
    torch._foreach_mul_(v, BETA2)
    torch._foreach_addcmul_(v, g, g, 1 - BETA2)
    denominators = torch._foreach_add(torch._foreach_sqrt(torch._foreach_div(v, 1 - BETA2**step)), EPS)
    torch._foreach_mul_(p, 1 - lr * WEIGHT_DECAY)
    torch._foreach_sub_(p, torch._foreach_mul(torch._foreach_div(m, denominators), lr / (1 - BETA1**step)))


def adamw(sizes: list[int], library: Library) -> Contest:
    lists = [DeviceList(library, sizes, positive=role == "v") for role in "gpmv"]
    g, p, m, v = (each.tensors for each in lists)
    steps_done, lr = torch.zeros(1, dtype=torch.int64, device="cuda"), torch.tensor(1e-3, device="cuda")
    step = torch.ones((), device="cuda")
    settings = {"beta1": BETA1, "beta2": BETA2, "weight_decay": WEIGHT_DECAY, "eps": EPS}

    def expected() -> list[Tensor]:
        wide_g, wide_p, wide_m, wide_v = (each.joined().double() for each in lists)
        adamw_step([wide_g], [wide_p], [wide_m], [wide_v], step.double(), lr.double())
        return [wide_p, wide_m, wide_v]

    peers: dict[str, Call] = {
        "PyTorch": lambda: torch._fused_adamw_(
            p, g, m, v, [], [step] * len(p), lr=lr, amsgrad=False, maximize=False, **settings
        ),
        "torch.compile": in_batches(adamw_step, [g, p, m, v], step, lr),
    }
    ours = partial(library.call, "adamw", *(each.handle for each in lists), steps_done, lr)
    return Contest(ours, peers, lambda: [each.joined() for each in lists[1:]], expected)


def total_norm(tensors: list[Tensor]) -> Tensor:
    return torch.stack(torch._foreach_norm(tensors)).norm()


def l2_norm(sizes: list[int], library: Library) -> Contest:
    grads, norm = DeviceList(library, sizes), poisoned(1, dtype=torch.float32)
    batch_norms = in_batches(total_norm, [grads.tensors])
    peers: dict[str, Call] = {
        "PyTorch": lambda: total_norm(grads.tensors),
        "torch.compile": lambda: torch.stack(batch_norms()).norm(),
    }
    ours = partial(library.call, "l2_norm", grads.handle, norm)
    return Contest(ours, peers, lambda: [norm], lambda: [grads.joined().double().norm()])


CASES = [
    Case(f"{op.__name__}/{name}", bytes_per_element * sum(sizes), partial(op, sizes))
    for name, sizes in LISTS.items()
    for op, bytes_per_element in ((adamw, 28), (l2_norm, 4))
]
