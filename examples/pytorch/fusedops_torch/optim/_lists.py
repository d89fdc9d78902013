"""Calls an optimizer's library. glue/export_optimizer.hpp is the other side."""

import ctypes
import functools
import struct
from array import array
from collections.abc import Sequence
from ctypes import c_char_p, c_int, c_size_t, c_void_p
from typing import Any, TypeAlias

import torch

from .._loader.calls import check
from .._loader.units import Unit, load

NUMBERS = 5
#: `step_arguments` in glue/optimizer.hpp
STEP_ARGUMENTS = struct.Struct("4PN2?" + NUMBERS * "dP")

Number: TypeAlias = float | torch.Tensor


class Library:
    def __init__(self, unit: Unit, target: str) -> None:
        def function(name: str, *signature: Any) -> Any:
            return ctypes.CFUNCTYPE(*signature)((f"fusedops_{name}", load(unit, target)))

        self.optimizer_bytes = function("optimizer_bytes", c_size_t)()
        self.construct = function("construct", None, c_void_p)
        self.table_bytes = function("table_bytes", c_size_t, c_size_t)
        self.set_list = function("set_list", c_char_p, c_void_p, c_int, c_char_p, c_char_p, c_size_t, *2 * [c_void_p])
        self.workspace_bytes = function("step_workspace_bytes", c_size_t, c_void_p)
        self.step = function("step", c_char_p, c_void_p, c_char_p, c_void_p)


library_of = functools.cache(Library)


def address_of(tensor: torch.Tensor | None) -> int:
    return 0 if tensor is None else tensor.data_ptr()


class Lists:
    """The device's tables of some gradients, their parameters and their states, for use on the current stream only."""

    def __init__(self, library: Library, sizes: Sequence[int], count: int, device: torch.device, stream: int) -> None:
        self.library, self.stream = library, stream
        self.sizes = array("q", sizes).tobytes()
        self.handle = (ctypes.c_int64 * -(-library.optimizer_bytes // 8))()
        library.construct(self.handle)
        self.table_bytes = library.table_bytes(len(sizes))
        self.tables = torch.empty(count * self.table_bytes, dtype=torch.uint8, device=device)
        self.addresses: list[list[int]] = [[] for _ in range(count)]

    def point_at(self, addresses: Sequence[list[int]]) -> None:
        """A table travels as a kernel's arguments, so writing one waits for nothing and can be captured."""
        for index, new in enumerate(addresses):
            if new != self.addresses[index]:
                table = self.tables.data_ptr() + index * self.table_bytes
                packed = array("Q", new).tobytes()
                check(self.library.set_list(self.handle, index, packed, self.sizes, len(new), table, self.stream))
                self.addresses[index] = new

    def new_workspace(self) -> torch.Tensor | None:
        needed = self.library.workspace_bytes(self.handle)
        return self.tables.new_empty(needed) if needed else None

    def step(
        self,
        counter: torch.Tensor,
        loss_scale: torch.Tensor | None,
        skip: torch.Tensor | None,
        maximize: bool,
        option: bool,
        numbers: Sequence[Number],
    ) -> None:
        """All tensors are on the device. `counter` is an int64, `skip` an int32, and the others are float32."""
        workspace = self.new_workspace()
        words: list[float] = []
        for number in [*numbers, *[0.0] * (NUMBERS - len(numbers))]:
            words += (number, 0) if isinstance(number, float) else (0.0, number.data_ptr())
        addresses = map(address_of, (counter, loss_scale, skip, workspace))
        packed = STEP_ARGUMENTS.pack(*addresses, 0 if workspace is None else len(workspace), maximize, option, *words)
        check(self.library.step(self.handle, packed, self.stream))
