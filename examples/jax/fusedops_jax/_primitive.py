"""The one JAX primitive, which stands for any call. Nothing is compiled before a program is lowered."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax._src.dispatch import prim_requires_devices_during_lowering
from jax.experimental.xla_metadata import set_xla_metadata
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir, xla

from . import _bridge
from ._batching import Batch
from ._explicit import automatic, explicit_mesh, for_examples, result_specs
from ._kernel import Arguments, Form, Kernel, Outputs, present
from ._loader.calls import OPS, dense_layout
from ._shardy import through_shardy
from ._splitting import rule_for
from ._types import varying_alike

_call = Primitive("fusedops")
_call.multiple_results = True


def run(kernel: Kernel, arguments: Arguments, **more: Any) -> Outputs:
    """Arguments that the op does not have are ignored, so both passes can share theirs."""
    arguments = arguments | more
    form = Form.of(kernel, arguments)
    operands = varying_alike([arguments[name] for name in form.given])
    outputs = form.describe(operands).outputs
    results = iter(_call.bind(*operands, form=form))
    return [None if output is None else next(results) for output in outputs]


def _result_types(*operands: Any, form: Form) -> list[Any]:
    model = next((each for each in operands if not each.sharding.mesh.empty), operands[0])
    outputs = present(form.describe(operands).outputs)
    return [
        model.update(shape=shape, dtype=jnp.dtype(dtype), weak_type=False, sharding=model.sharding.update(spec=spec))
        for (shape, dtype), spec in zip(outputs, result_specs(form, operands), strict=True)
    ]


def _is_for_shardy(axes: Any) -> bool:
    """Not in a shard_map, or in a shard of our own. If those leave axes automatic, XLA gathers along them."""
    has_mesh = isinstance(axes, mlir.ShardingContext) and axes.num_devices > 1 and axes.abstract_mesh is not None
    return has_mesh and jax.config.jax_use_shardy_partitioner


def _lower(platform: str, ctx: Any, *operands: Any, form: Form) -> Any:
    if mesh := explicit_mesh(ctx.avals_in):
        specs = [each.sharding.spec for each in ctx.avals_out]
        return mlir.lower_fun(automatic(functools.partial(_call.bind, form=form), mesh, specs))(ctx, *operands)
    call = form.describe(ctx.avals_in)
    if _is_for_shardy(ctx.module_context.axis_context) and (rule := rule_for(form, ctx.avals_in)):
        # The shards are lowered only while XLA compiles, which a persistent cache may skip. So their library is loaded
        # now, and the program, which is that cache's key, says what they will call.
        library = _bridge.register(call.unit, platform, _bridge.target_of(_bridge.device_of(ctx, platform)))

        def partitioned(*arrays: jax.Array) -> list[jax.Array]:
            with set_xla_metadata(fusedops=f"{library} {form}"):
                return through_shardy(functools.partial(run, form.kernel), form, rule, *arrays)

        return mlir.lower_fun(partitioned)(ctx, *operands)
    types = form.arguments(ctx.avals_in)
    layouts = [None if types[name] is None else dense_layout(types[name].shape) for name in OPS[form.kernel.op].forms]
    return _bridge.custom_call(ctx, operands, call, layouts, platform)


def _batch(operands: Sequence[jax.Array], axes: Sequence[int | None], *, form: Form) -> tuple[list[Any], list[int]]:
    moved = [each if axis is None else jnp.moveaxis(each, axis, 0) for each, axis in zip(operands, axes, strict=True)]
    is_batched = [axis is not None for axis in axes]
    batched = frozenset(itertools.compress(form.given, is_batched))

    def all_examples(*arrays: jax.Array) -> list[jax.Array]:
        arguments = form.arguments(arrays)
        batch = Batch(functools.partial(run, form.kernel), arguments, batched, len(arguments[min(batched)]))
        return present((form.kernel.vmap or Batch.looped)(batch))

    results = for_examples(all_examples, form, moved, is_batched)
    return results, [0] * len(results)


def _refuse_derivative(*_: Any, form: Form) -> None:
    raise NotImplementedError(f"fusedops: {form.kernel.op} has no second derivative")


_call.def_impl(functools.partial(xla.apply_primitive, _call))
_call.def_abstract_eval(_result_types)
for _platform in _bridge.PLATFORMS:
    mlir.register_lowering(_call, functools.partial(_lower, _platform), platform=_platform)
batching.primitive_batchers[_call] = _batch
ad.primitive_jvps[_call] = _refuse_derivative
# JAX has no public way to lower a primitive to custom_partitioning, which itself has no rule for vmap.
prim_requires_devices_during_lowering.add(_call)
