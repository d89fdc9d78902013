"""Cross entropy over the last axis, with or without the linear head before it."""

from ..calls import Call, Dense, Rows, Spec, exported, op
from .checks import FLOAT32, FLOATS, HALVES, INDICES, Checks, flag, floats

#: As `fusedops::reduction` numbers them.
REDUCTIONS = {"none": 0, "sum": 1, "mean": 2}


def loss_of(check: Checks, rows: Spec, labels: Spec, reduction: str) -> Spec:
    check.has("labels", labels, INDICES, rows.shape[:-1])
    check.choice("reduction", reduction, REDUCTIONS)
    return floats(*labels.shape) if reduction == "none" else floats()


def numbers_of(check: Checks, ignore_index: int, reduction: str, *others: float) -> tuple[float, ...]:
    check.require(abs(ignore_index) <= 2**53, "ignore_index must be within ±2^53")  # it travels as a double
    return (ignore_index, REDUCTIONS[reduction], *others)


@op
def cross_entropy(
    logits: Rows,
    labels: Dense,
    *,
    ignore_index: int,
    reduction: str,
    label_smoothing: float,
    z_loss: float,
    soft_cap: float,
) -> Call:
    """-> loss, logsumexp"""
    check = Checks("cross_entropy")
    kind = check.type_of("logits", logits)
    loss = loss_of(check, logits, labels, reduction)
    unit = exported("loss", f"cross_entropy<{kind}, {INDICES[labels.dtype]}>", check.op, logits.dtype, labels.dtype)
    numbers = numbers_of(check, ignore_index, reduction, label_smoothing, z_loss, soft_cap)
    return Call(unit, (loss, floats(*labels.shape)), numbers)


@op
def cross_entropy_backward(
    dloss: Dense,
    logits: Rows,
    labels: Dense,
    logsumexp: Dense,
    *,
    ignore_index: int,
    reduction: str,
    label_smoothing: float,
    z_loss: float,
    soft_cap: float,
) -> Call:
    check = Checks("cross_entropy_backward")
    kind = check.type_of("logits", logits)
    check.like("dloss", dloss, loss_of(check, logits, labels, reduction))
    check.has("logsumexp", logsumexp, FLOAT32, labels.shape)
    instance = f"cross_entropy_backward<{kind}, {INDICES[labels.dtype]}>"
    numbers = numbers_of(check, ignore_index, reduction, label_smoothing, z_loss, soft_cap)
    return Call(exported("loss", instance, check.op, logits.dtype, labels.dtype), (logits,), numbers)


@op
def linear_cross_entropy(
    x: Rows,
    weight: Rows,
    labels: Dense,
    *,
    with_grad: bool,
    ignore_index: int,
    reduction: str,
    label_smoothing: float,
    z_loss: float,
    soft_cap: float,
) -> Call:
    """-> loss, dx, dweight. The gradients are for an upstream gradient of 1, so none is float16: it would underflow."""
    check = Checks("linear_cross_entropy")
    kind = check.type_of("x", x, HALVES)
    check.type_of("weight", weight, {x.dtype: kind}, rank=2)
    loss = loss_of(check, x, labels, reduction)
    check.require(reduction != "none" or not with_grad, "with the reduction 'none' it has no gradient")
    dx = Spec(x.shape, "float32" if x.dtype == "float16" else x.dtype)
    instance = f"linear_cross_entropy<{flag(with_grad)}, {kind}, {INDICES[labels.dtype]}, {FLOATS[dx.dtype]}>"
    unit = exported("linear_loss", instance, check.op + "_with_grad" * with_grad, x.dtype, labels.dtype)
    gradients = (dx, floats(*weight.shape)) if with_grad else (None, None)
    return Call(unit, (loss, *gradients), numbers_of(check, ignore_index, reduction, label_smoothing, z_loss, soft_cap))
