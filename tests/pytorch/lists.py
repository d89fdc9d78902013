"""Lists of tensors, for the comparisons whose calls include lists.hpp."""

import ctypes
from collections.abc import Sequence

import torch
from library import Library


class TensorList:
    """`handle` is the fusedops list of the tensors, which must outlive it."""

    def __init__(self, library: Library, tensors: Sequence[torch.Tensor]) -> None:
        views = torch.tensor([(tensor.data_ptr(), tensor.numel()) for tensor in tensors], device="cpu")
        table_bytes = ctypes.c_size_t()
        library.call("list_bytes", len(tensors), ctypes.byref(table_bytes))
        self.table = torch.empty(table_bytes.value, dtype=torch.uint8)
        self.handle = ctypes.create_string_buffer(256)
        library.call("make_list", views, len(tensors), self.table, self.table.numel(), self.handle)
