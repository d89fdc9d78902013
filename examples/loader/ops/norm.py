"""RMSNorm, and with `centered` LayerNorm, over the last axis."""

from ..calls import Call, Dense, Rows, Spec, exported, op
from .checks import FLOAT32, FLOATS, Checks, flag, floats
from .scaling import fused_result


def name_of(centered: bool) -> str:
    return "layer_norm" if centered else "rms_norm"


def label_of(x: Spec, parameter_dtype: str, adds: bool) -> tuple[str, ...]:
    return (x.dtype, f"{parameter_dtype}_weight" if parameter_dtype != x.dtype else "", "residual" if adds else "")


@op
def norm(
    x: Rows,
    residual: Rows | None,
    weight: Dense | None,
    bias: Dense | None,
    multiplier: Dense | None,
    *,
    centered: bool,
    eps: float,
    zero_centered: bool,
    scaling: str,
    element: str,
) -> Call:
    """-> y, its scales, its amax, x + residual, mean, rstd"""
    check = Checks(name_of(centered))
    kind = check.type_of("x", x)
    check.like("residual", residual, x)
    check.has("weight", weight, FLOATS, x.shape[-1:])
    check.has("bias", bias, [weight.dtype] if weight else FLOATS, x.shape[-1:])
    check.require(centered or bias is None, "it takes no bias")
    parameter_dtype = (weight or bias or x).dtype
    y = fused_result(check, x, multiplier, scaling, element)
    instance = f"norm<{flag(centered)}, {flag(residual)}, {kind}, {FLOATS[parameter_dtype]}, {y.type}>"
    unit = exported("norm", instance, check.op, *label_of(x, parameter_dtype, residual is not None), y.label)
    statistic = floats(*x.shape[:-1])
    return Call(unit, (*y.outputs, residual, statistic if centered else None, statistic), (eps, zero_centered))


@op
def norm_backward(
    dy: Rows,
    dsum: Rows | None,
    x: Rows,
    weight: Dense | None,
    mean: Dense | None,
    rstd: Dense,
    *,
    zero_centered: bool,
    weight_grad: bool,
    bias_grad: bool,
) -> Call:
    """-> dx, dweight, dbias. `x` is the sum if forward had a residual. The last two have the weight's dtype, or x's."""
    check = Checks(f"{name_of(mean is not None)}_backward")
    kind = check.type_of("x", x)
    check.like("dy", dy, x)
    check.like("dsum", dsum, x)
    check.has("weight", weight, FLOATS, x.shape[-1:])
    check.has("mean", mean, FLOAT32, x.shape[:-1])
    check.has("rstd", rstd, FLOAT32, x.shape[:-1])
    check.require(mean is not None or not bias_grad, "it has no bias")
    gradient = Spec(x.shape[-1:], (weight or x).dtype)
    instance = f"norm_backward<{flag(mean)}, {flag(dsum)}, {kind}, {FLOATS[gradient.dtype]}>"
    unit = exported("norm", instance, check.op, *label_of(x, gradient.dtype, dsum is not None))
    return Call(unit, (x, gradient if weight_grad else None, gradient if bias_grad else None), (zero_centered,))
