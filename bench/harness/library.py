"""Calls the entry points in bench/calls."""

import ctypes
from pathlib import Path

import torch

WORKSPACE_BYTES = 1 << 28


class Setting(ctypes.Structure):
    _fields_ = (("stream", ctypes.c_void_p), ("workspace", ctypes.c_void_p), ("workspace_bytes", ctypes.c_size_t))


class Library:
    def __init__(self, path: Path) -> None:
        self.functions = ctypes.CDLL(str(path.resolve()))
        self.workspace = torch.empty(WORKSPACE_BYTES, dtype=torch.uint8, device="cuda")

    def call(self, name: str, *arguments: object) -> None:
        """Runs on PyTorch's current stream. Tensors are passed as their addresses."""
        function = getattr(self.functions, name)
        function.restype = ctypes.c_char_p
        setting = Setting(torch.cuda.current_stream().cuda_stream, self.workspace.data_ptr(), WORKSPACE_BYTES)
        problem = function(ctypes.byref(setting), *map(as_c, arguments))
        if problem is not None:
            raise RuntimeError(problem.decode())


def as_c(argument: object) -> object:
    if isinstance(argument, torch.Tensor):
        return ctypes.c_void_p(argument.data_ptr())
    return ctypes.c_int64(argument) if isinstance(argument, int) else argument
