"""Emits a call as a custom call of XLA's FFI, which glue/bridge.hpp runs."""

import ctypes
import functools
import struct
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.interpreters import mlir

from ._loader import cache, targets, units
from ._loader.calls import Call, Launch, Layout
from ._support import bridge_unit

#: From the name of a platform in JAX to its name in XLA, and its handler.
PLATFORMS = {
    "cpu": ("cpu", "fusedops_on_cpu"),
    "cuda": ("CUDA", "fusedops_on_gpu"),
    "rocm": ("ROCM", "fusedops_on_gpu"),
}
#: A vendored copy has another package name, and so a handler of its own.
HANDLER = str(__package__).replace(".", "_")

_registering = threading.Lock()


def target_of(device: Any) -> str:
    if device.platform == "cpu":
        return targets.HOST
    capability = str(getattr(device, "compute_capability", ""))
    if capability.startswith("gfx"):
        return targets.canonical(capability.partition(":")[0])
    major, _, minor = capability.partition(".")
    if not (major.isdigit() and minor.isdigit()):
        raise targets.BuildError(f"fusedops: there are no kernels for {device.device_kind}")
    return targets.cuda_target(int(major), int(minor))


def default_target() -> str:
    """For choices that tracing must make, before the device is known."""
    chosen = jax.config.jax_default_device
    is_device = chosen is not None and not isinstance(chosen, str)
    return target_of(chosen if is_device else jax.local_devices(backend=chosen)[0])


def device_of(ctx: Any, platform: str) -> Any:
    """One that this process runs the program on. Asking another GPU for its facts would create a context there."""
    axes = ctx.module_context.axis_context
    mesh = getattr(axes, "mesh", None)
    assigned = mesh.devices.flat if isinstance(mesh, jax.sharding.Mesh) else getattr(axes, "device_assignment", None)
    local = jax.local_devices(backend=platform)
    return next((device for device in assigned or () if device in local), local[0])


@functools.cache
def _bridge_for(platform: str) -> ctypes.CDLL:
    # One that came with the package has another key if pip built it with another jaxlib, but XLA's interface is stable.
    packaged = [entry.path for entry in cache.entries(units.PREBUILT) if entry.label == bridge_unit().label]
    bridge = ctypes.CDLL(str(packaged[0])) if packaged else units.load(bridge_unit(), targets.PLAIN)
    xla_name, handler = PLATFORMS[platform]
    jax.ffi.register_ffi_target(HANDLER, jax.ffi.pycapsule(bridge[handler]), platform=xla_name)
    return bridge


@functools.cache
def register(unit: units.Unit, platform: str, target: str) -> str:
    """Compiles the unit if need be. Returns the name by which programs call it."""
    with _registering:
        bridge = _bridge_for(platform)
    name = units.path_in(Path(), unit, target).stem
    bridge.fusedops_register(name.encode(), units.load(unit, target).fusedops_run)
    return name


def custom_call(ctx: Any, operands: Sequence[Any], call: Call, layouts: Sequence[Layout | None], platform: str) -> Any:
    device = device_of(ctx, platform)
    target = target_of(device)
    library = register(call.unit, platform, target)
    launch = Launch(call, target, layouts, -1 if platform == "cpu" else device.local_hardware_id)
    # As numbers, because XLA may store a string attribute where it must be UTF-8.
    plan = mlir.ir.DenseI64ArrayAttr.get([word for (word,) in struct.iter_unpack("q", launch.plan)])
    workspace = [jax.core.ShapedArray((launch.workspace_bytes,), np.uint8)] if launch.workspace_bytes else []
    lower = jax.ffi.ffi_lowering(HANDLER)
    results = lower(ctx.replace(avals_out=[*ctx.avals_out, *workspace]), *operands, library=library, plan=plan)
    return list(results)[: len(ctx.avals_out)]
