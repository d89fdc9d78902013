"""Makes a `torch.library` operator of one of the loader's ops.

It takes the op's inputs and then its options, and returns a tuple with None for the outputs that are left out.
`torch.library.custom_op` is not used because it imports the compiler, which takes seconds, and `register_autograd` is
not because it walks the schema and dispatches a second time in every call.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd import forward_ad

from ._kernels import Outputs, pretend, run
from ._loader.calls import OPS, Op, Shape

#: The package's own name, so that a renamed or vendored copy can share a process with it.
NAMESPACE = __name__.rpartition(".")[0].replace(".", "_")
LIBRARY = torch.library.Library(NAMESPACE, "FRAGMENT")
BACK_ENDS = (torch.DispatchKey.CPU, torch.DispatchKey.CUDA)

Tensors = Sequence[Tensor | None]
#: Autograd's `ctx`, which here also has the call's `options`.
Context = Any


class Gradient(NamedTuple):
    #: From the inputs and the outputs, the tensors that backward needs.
    keep: Callable[[Tensors, Tensors], Tensors]
    #: From the context and the gradients of `outputs`, those of the first inputs. The gradient of an output that was
    #: not used is None, but never all of them are.
    backward: Callable[..., Tensors]
    #: The outputs that are differentiable.
    outputs: tuple[int, ...] = (0,)


def refuse_double_backward(name: str) -> None:
    if torch.is_grad_enabled():
        raise NotImplementedError(
            f"fusedops: {name} has no second derivative, so backward cannot use create_graph=True"
        )


def schema_of(op: Op, outputs: int) -> str:
    inputs = [f"Tensor{'?' * (name in op.optional)} {name}" for name in op.forms]
    options = [f"{kind.__name__} {name}" for name, kind in op.options.items()]
    results = ["Tensor"] + ["Tensor?"] * (outputs - 1)
    return f"{op.name}({', '.join(inputs + options)}) -> ({', '.join(results)})"


def results_of(
    compute: Callable[[Op, tuple[Any, ...]], Outputs], op: Op, plain_shape: Callable[..., Shape] | None
) -> Callable[..., Any]:
    scaling = [*op.forms, *op.options].index("scaling") if plain_shape else 0

    def kernel(*arguments: Any) -> Any:
        outputs = compute(op, arguments)
        if plain_shape:
            outputs.append(arguments[0].new_zeros(()).expand(plain_shape(*arguments)) if arguments[scaling] else None)
        return tuple(outputs) if len(outputs) > 1 else outputs[0]

    return kernel


def node_of(op: Op, gradient: Gradient | None, quantizes: bool) -> Any:
    """The autograd function. It takes the inputs, and then one pair: what computes the outputs, and the options."""

    def forward(ctx: Context, *arguments: Any) -> Any:
        inputs, (compute, options) = arguments[:-1], arguments[-1]
        results = compute(*inputs, *options)
        if gradient:
            outputs = results if isinstance(results, tuple) else (results,)
            ctx.options = options
            has_stand_in = quantizes and outputs[-1] is not None
            ctx.differentiable = (len(outputs) - 1, *gradient.outputs[1:]) if has_stand_in else gradient.outputs
            constants = [each for i, each in enumerate(outputs) if each is not None and i not in ctx.differentiable]
            ctx.mark_non_differentiable(*constants)
            ctx.set_materialize_grads(False)
            ctx.save_for_backward(*gradient.keep(inputs, outputs))
        return results

    def backward(ctx: Context, *upstream: Tensor | None) -> tuple[Tensor | None, ...]:
        if not gradient:
            raise NotImplementedError(f"fusedops: {op.name} has no derivative")
        refuse_double_backward(op.name)
        used = [upstream[index] for index in ctx.differentiable]
        first = gradient.backward(ctx, *used) if any(each is not None for each in used) else ()
        wanted = ctx.needs_input_grad
        own = [each if needed else None for each, needed in zip(first, wanted, strict=False)]
        return (*own, *[None] * (len(wanted) - len(own)))

    members = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    return type(f"Fused{op.name.title().replace('_', '')}", (torch.autograd.Function,), members)


def define(
    name: str, outputs: int = 1, gradient: Gradient | None = None, plain_shape: Callable[..., Shape] | None = None
) -> Any:
    """An op that can quantize its first output gives `plain_shape`, from its arguments to that output's shape.

    It gets one more output: the stand-in of `Quantized`, whose gradient `gradient` receives as the first output's.
    """
    op = OPS[name]
    count = len(op.forms)
    LIBRARY.define(schema_of(op, outputs + bool(plain_shape)), tags=(torch.Tag.pt2_compliant_tag,))
    operator = getattr(getattr(torch.ops, NAMESPACE), name).default
    kernel = results_of(run, op, plain_shape)
    node = node_of(op, gradient, bool(plain_shape))

    def redispatch(keys: torch.DispatchKeySet, *arguments: Any) -> Any:
        with torch._C._AutoDispatchBelowAutograd():
            return operator.redispatch(keys, *arguments)

    def with_autograd(keys: torch.DispatchKeySet, *arguments: Any) -> Any:
        inputs = arguments[:count]
        keys = keys & torch._C._after_autograd_keyset
        # With no mode or subclass in between, the dispatcher would only come back here with the same arguments.
        compute = kernel if keys.highestPriorityTypeId() in BACK_ENDS else partial(redispatch, keys)
        # The node also refuses tangents of forward mode, which would otherwise be dropped in silence.
        if (torch.is_grad_enabled() and torch._C._any_requires_grad(*inputs)) or forward_ad._current_level >= 0:
            return node.apply(*inputs, (compute, arguments[count:]))
        return compute(*arguments)

    for back_end in BACK_ENDS:
        LIBRARY.impl(name, kernel, back_end.name)
    LIBRARY.impl(name, with_autograd, "Autograd", with_keyset=True)
    torch.library.register_fake(operator, results_of(pretend, op, plain_shape), lib=LIBRARY)
    return operator
