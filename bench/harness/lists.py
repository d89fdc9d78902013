"""Lists of tensors, for the families whose entry points include bench/calls/lists.hpp."""

import ctypes
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .case import random
from .library import Library

GPT2_LAYER = [768 * 2304, 2304, 768 * 768, 768, 768 * 3072, 3072, 3072 * 768, 768, 768, 768, 768, 768]
LISTS = {"gpt2-124M": [50257 * 768, *GPT2_LAYER * 12], "4000x8192": [8192] * 4000}
# Compiling thousands of tensors into one function takes many minutes, so long lists reuse one for a batch of them.
COMPILED_BATCH = 200


class DeviceList:
    """Random tensors, and the fusedops list of them."""

    def __init__(
        self, library: Library, sizes: list[int], positive: bool = False, dtype: torch.dtype = torch.float32
    ) -> None:
        self.tensors = [random(size, dtype=torch.float32).to(dtype) for size in sizes]
        if positive:
            torch._foreach_abs_(self.tensors)
        views = torch.tensor([(tensor.data_ptr(), tensor.numel()) for tensor in self.tensors])
        table_bytes = ctypes.c_size_t()
        library.call("list_bytes", len(sizes), ctypes.byref(table_bytes))
        self.table = torch.empty(table_bytes.value, dtype=torch.uint8, device="cuda")
        self.handle = ctypes.create_string_buffer(256)
        library.call("make_list", dtype.itemsize, views, len(sizes), self.table, self.table.numel(), self.handle)

    def joined(self) -> Tensor:
        return torch.cat(self.tensors)


def in_batches(function: Callable[..., Any], lists: list[list[Tensor]], *shared: Tensor) -> Callable[[], list[Any]]:
    optimized = torch.compile(function, dynamic=False, fullgraph=True)
    starts = range(0, len(lists[0]), COMPILED_BATCH)
    return lambda: [optimized(*(each[i : i + COMPILED_BATCH] for each in lists), *shared) for i in starts]
