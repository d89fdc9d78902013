"""Loads the calls of one comparison, and runs its checks on the device that they were built for."""

import ctypes
import importlib.util
import sys
from collections.abc import Callable, Sequence

import torch

SKIPPED = 77
WORKSPACE_BYTES = 1 << 26


class Setting(ctypes.Structure):
    _fields_ = (("workspace", ctypes.c_void_p), ("workspace_bytes", ctypes.c_size_t))


class Library:
    def __init__(self, functions: ctypes.CDLL) -> None:
        self.functions = functions
        self.workspace = torch.full((WORKSPACE_BYTES,), 0xFF, dtype=torch.uint8)

    def call(self, name: str, *arguments: object) -> None:
        function = getattr(self.functions, name)
        function.restype = ctypes.c_char_p
        problem = function(ctypes.byref(Setting(self.workspace.data_ptr(), WORKSPACE_BYTES)), *map(as_c, arguments))
        if problem is not None:
            raise RuntimeError(problem.decode())


def as_c(argument: object) -> object:
    if isinstance(argument, torch.Tensor):
        return ctypes.c_void_p(argument.data_ptr())
    if isinstance(argument, float):
        return ctypes.c_double(argument)
    return ctypes.c_int64(argument) if isinstance(argument, int) else argument


def poisoned_like(model: torch.Tensor) -> torch.Tensor:
    return torch.full_like(model, torch.nan)


def skip(reason: str) -> None:
    print(f"skipped: {reason}")
    sys.exit(SKIPPED)


def run(*checks: Callable[[Library], None], needs: Sequence[str] = ()) -> None:
    """Tensors are made on the library's device by default. `needs` names packages besides PyTorch."""
    functions = ctypes.CDLL(sys.argv[1])
    functions.device_name.restype = ctypes.c_char_p
    device = functions.device_name().decode()
    if device == "cuda" and not torch.cuda.is_available():
        skip("this PyTorch has no GPU")
    for package in needs:
        if importlib.util.find_spec(package) is None:
            skip(f"{package} is not installed")
    torch.set_default_device(device)
    library = Library(functions)
    for check in checks:
        print(f"{check.__name__} on {device}", flush=True)
        torch.manual_seed(0)
        check(library)
