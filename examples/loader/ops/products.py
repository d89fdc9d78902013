"""The matrix products that the frameworks lack: block-scaled FP8, and grouped with the sizes on the device."""

from ..calls import Call, Dense, Rows, Spec, exported, op
from .checks import FLOATS, HALVES, INDICES, Checks, flag
from .scaling import format_of


@op
def scaled_linear(
    x: Rows,
    x_scales: Dense,
    weight: Rows,
    weight_scales: Dense,
    bias: Dense | None,
    *,
    weight_scaling: str,
    element: str,
    dtype: str,
) -> Call:
    """x weightᵀ + bias, from what `quantize_both` gives. `x` is scaled in blocks of 1x128, and `bias` has `dtype`."""
    check = Checks("scaled_linear")
    kind = check.choice("dtype", dtype, FLOATS)
    check.require(x.shape and len(weight.shape) == 2, "x must have at least 1 axis, and weight 2")
    check.require(weight_scaling in ("block_1x128", "block_128x128"), f"it takes no {weight_scaling} scaling")
    x_form = format_of(check, x.shape, "block_1x128", element)
    weight_form = format_of(check, (weight.shape[0], x.shape[-1]), weight_scaling, element)
    check.like("x", x, x_form.codes)
    check.like("x_scales", x_scales, x_form.scales)
    check.like("weight", weight, weight_form.codes)
    check.like("weight_scales", weight_scales, weight_form.scales)
    check.has("bias", bias, [dtype], weight.shape[:1])
    unit = exported("products", f"scaled_linear<{weight_form.arguments}, {kind}>", check.op, dtype, weight_form.label)
    return Call(unit, (Spec((*x.shape[:-1], weight.shape[0]), dtype),))


def grouped_types(check: Checks, first: Spec, second: Spec, second_rank: int, group_sizes: Spec) -> str:
    kind = check.type_of("the first factor", first, HALVES, rank=2)
    check.type_of("the second factor", second, {first.dtype: kind}, rank=second_rank)
    return f"{kind}, {check.type_of('group_sizes', group_sizes, INDICES, rank=1)}"


@op
def grouped_gemm(a: Rows, b: Rows, group_sizes: Dense, *, transposed: bool) -> Call:
    """`b` is [groups, K, N], or with `transposed` [groups, N, K]. Rows after the last group get zeros."""
    check = Checks("grouped_gemm")
    types = grouped_types(check, a, b, 3, group_sizes)
    cols = b.shape[1 if transposed else 2]
    matrix = (cols, a.shape[1]) if transposed else (a.shape[1], cols)
    check.has("the second factor", b, [a.dtype], (*group_sizes.shape, *matrix))
    label = (check.op, a.dtype, group_sizes.dtype, "transposed" if transposed else "")
    unit = exported("products", f"grouped_gemm<{flag(transposed)}, {types}>", *label)
    return Call(unit, (Spec((a.shape[0], cols), a.dtype),))


@op
def grouped_gemm_weight_grad(dy: Rows, x: Rows, group_sizes: Dense) -> Call:
    """-> [groups, dy's columns, x's columns]"""
    check = Checks("grouped_gemm_weight_grad")
    types = grouped_types(check, dy, x, 2, group_sizes)
    unit = exported("products", f"grouped_gemm_weight_grad<{types}>", check.op, x.dtype, group_sizes.dtype)
    return Call(unit, (Spec((*group_sizes.shape, dy.shape[1], x.shape[1]), x.dtype),))
