"""Calls the entry points in bench/calls."""

import ctypes
import os
import subprocess
from pathlib import Path

import torch

WORKSPACE_BYTES = 1 << 28


class Setting(ctypes.Structure):
    _fields_ = (("stream", ctypes.c_void_p), ("workspace", ctypes.c_void_p), ("workspace_bytes", ctypes.c_size_t))


def build(folder: Path, families: list[str]) -> None:
    jobs = os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL", str(os.cpu_count() or 1))
    targets = [f"bench_{family}" for family in families]
    if subprocess.run(["cmake", "--build", folder, "--parallel", jobs, "--target", *targets], check=False).returncode:
        raise SystemExit("the build failed")


class Library:
    """The entry points of one family, from the build in `folder`."""

    def __init__(self, folder: Path, family: str) -> None:
        self.functions = ctypes.CDLL(str(folder.resolve() / "bench" / f"libbench_{family}.so"))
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
