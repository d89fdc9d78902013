"""Runs one of the loader's ops on tensors. The arguments are the op's inputs and then its options, in order."""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ._loader import ops as _descriptions  # noqa: F401 (fills OPS)
from ._loader.calls import OPS, Call, Launch, Op, Shape, Spec, dense_layout, layout_of
from ._loader.targets import HOST, cuda_target

#: Sequences of ever new lengths must not fill the memory. A miss costs no compilation.
REMEMBERED_PLANS = 4096

Outputs = list[Tensor | None]


class Form(NamedTuple):
    """All of a tensor but its address."""

    shape: Shape
    strides: Shape
    dtype: torch.dtype
    device: torch.device


class Plan(NamedTuple):
    launch: Launch
    device: torch.device
    #: None on the CPU.
    gpu: int | None
    #: The inputs whose strides the kernel cannot take.
    copied: tuple[int, ...]
    outputs: tuple[tuple[Shape, torch.dtype] | None, ...]


def target_of(device: torch.device) -> str:
    if device.type != "cuda":
        return HOST
    gpu = torch.cuda.get_device_properties(device)
    # ROCm appends features, as in gfx942:sramecc+:xnack-.
    return gpu.gcnArchName.partition(":")[0] if torch.version.hip else cuda_target(gpu.major, gpu.minor)


def name_of(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def as_matrix(x: Tensor) -> Tensor:
    """Merges the leading axes. A scalar stays one, for the op to refuse."""
    return x if x.ndim in (0, 2) else x.reshape(math.prod(x.shape[:-1]), x.shape[-1])


def describe(op: Op, inputs: Sequence[Tensor | Form | None], options: Sequence[Any]) -> tuple[Call, torch.device]:
    devices = {name: each.device for name, each in zip(op.forms, inputs, strict=True) if each is not None}
    (first, device), *others = devices.items()
    for name, other in others:
        if other != device:
            raise ValueError(f"fusedops: {op.name}: {name} is on {other}, but {first} is on {device}")
    specs = [None if each is None else Spec(tuple(each.shape), name_of(each.dtype)) for each in inputs]
    return op.describe(*specs, **dict(zip(op.options, options, strict=True))), device


@functools.lru_cache(REMEMBERED_PLANS)
def plan_for(name: str, options: tuple[Any, ...], *inputs: tuple[Any, ...] | None) -> Plan:
    op = OPS[name]
    forms = [Form(*each) if each else None for each in inputs]
    call, device = describe(op, forms, options)
    kinds = zip(op.forms.values(), forms, strict=True)
    layouts = [form and layout_of(kind, tuple(form.shape), form.strides) for kind, form in kinds]
    copied = []
    for index, form in enumerate(forms):
        if form and not layouts[index]:
            copied.append(index)
            layouts[index] = dense_layout(tuple(form.shape))
    gpu = device.index if device.type == "cuda" else None
    with torch.cuda.device(-1 if gpu is None else gpu):
        launch = Launch(call, target_of(device), layouts, -1 if gpu is None else gpu)
    outputs = tuple(spec and (spec.shape, getattr(torch, spec.dtype)) for spec in call.outputs)
    return Plan(launch, device, gpu, tuple(copied), outputs)


def run(op: Op, arguments: tuple[Any, ...]) -> Outputs:
    count = len(op.forms)
    inputs = list(arguments[:count])
    forms = [None if each is None else (each.shape, each.stride(), each.dtype, each.device) for each in inputs]
    launch, device, gpu, copied, specs = plan_for(op.name, arguments[count:], *forms)
    for index in copied:
        inputs[index] = inputs[index].contiguous()
    outputs = [spec and torch.empty(spec[0], dtype=spec[1], device=device) for spec in specs]
    addresses = [each.data_ptr() for each in (*inputs, *outputs) if each is not None]
    # The allocator reuses memory in the stream's order, so this and the copies may go as soon as the kernel is queued.
    workspace = (
        torch.empty(launch.workspace_bytes, dtype=torch.uint8, device=device) if launch.workspace_bytes else None
    )
    addresses.append(0 if workspace is None else workspace.data_ptr())
    if gpu is None:
        launch(addresses, 0)
    elif gpu == torch._C._cuda_getDevice():
        launch(addresses, torch._C._cuda_getCurrentRawStream(gpu))  # without making a Stream object, as Inductor does
    else:
        with torch.cuda.device(gpu):
            launch(addresses, torch._C._cuda_getCurrentRawStream(gpu))
    return outputs


def pretend(op: Op, arguments: tuple[Any, ...]) -> Outputs:
    """What `run` returns, for fake tensors. Their extents may be symbols."""
    count = len(op.forms)
    call, _ = describe(op, arguments[:count], arguments[count:])
    return [spec and arguments[0].new_empty(spec.shape, dtype=getattr(torch, spec.dtype)) for spec in call.outputs]
