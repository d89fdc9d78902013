"""Routing tokens to experts and back. `rows` and `choices` are the map that the sort makes."""

from ..calls import Call, Dense, Rows, Spec, exported, op
from ..units import Unit
from .checks import FLOAT32, INDICES, INT32, Checks, floats

#: As `fusedops::moe_score` numbers them.
SCORES = {"softmax_of_chosen": 0, "softmax_of_all": 1, "sigmoid": 2, "sqrt_softplus": 3}


def unit_of(check: Checks, name: str, matrix: Spec) -> Unit:
    return exported("moe", f"{check.op}<{check.type_of(name, matrix, rank=2)}>", check.op, matrix.dtype)


@op
def moe_router(
    logits: Rows,
    expert_bias: Dense | None,
    *,
    top_k: int,
    score: str,
    scaling_factor: float,
    groups: int,
    chosen_groups: int,
    aux_loss_coeff: float,
) -> Call:
    """-> experts, weights, and unless its coefficient is 0 the auxiliary loss and its counts"""
    check = Checks("moe_router")
    unit = unit_of(check, "logits", logits)
    tokens, experts = logits.shape
    check.has("expert_bias", expert_bias, FLOAT32, (experts,))
    check.require(1 <= top_k <= experts, "top_k must be from 1 to the number of experts")
    auxiliary = (floats(), floats(experts)) if aux_loss_coeff else (None, None)
    numbers = (check.choice("score", score, SCORES), scaling_factor, groups, chosen_groups, aux_loss_coeff)
    return Call(unit, (Spec((tokens, top_k), "int32"), floats(tokens, top_k), *auxiliary), numbers)


@op
def moe_router_backward(
    dweights: Rows,
    daux_loss: Dense | None,
    logits: Rows,
    expert_bias: Dense | None,
    experts: Rows,
    aux_counts: Dense | None,
    *,
    score: str,
    scaling_factor: float,
    groups: int,
    chosen_groups: int,
    aux_loss_coeff: float,
) -> Call:
    """Without `daux_loss`, the auxiliary loss takes no part."""
    check = Checks("moe_router_backward")
    unit = unit_of(check, "logits", logits)
    check.has("experts", experts, INT32)
    check.has("dweights", dweights, FLOAT32, experts.shape)
    check.has("daux_loss", daux_loss, FLOAT32, ())
    check.has("expert_bias", expert_bias, FLOAT32)
    check.has("aux_counts", aux_counts, FLOAT32)
    coefficient = aux_loss_coeff if daux_loss else 0.0
    numbers = (check.choice("score", score, SCORES), scaling_factor, groups, chosen_groups, coefficient)
    return Call(unit, (logits,), numbers)


@op
def moe_sort(experts: Rows, *, expert_count: int) -> Call:
    """-> rows, choices, group_sizes"""
    check = Checks("moe_sort")
    kind = check.type_of("experts", experts, INDICES, rank=2)
    check.require(expert_count >= 1, "there must be at least 1 expert")
    shapes = (experts.shape, (experts.shape[0] * experts.shape[1],), (expert_count,))
    unit = exported("moe_sort", f"moe_sort<{kind}>", check.op, experts.dtype)
    return Call(unit, tuple(Spec(shape, "int32") for shape in shapes))


def moved(op_name: str, matrix: Spec, rows: Spec, choices: Spec, to_experts: bool) -> Call:
    check = Checks(op_name)
    unit = unit_of(check, "the input", matrix)
    check.type_of("rows", rows, INT32, rank=2)
    check.type_of("choices", choices, INT32, rank=1)
    return Call(unit, (Spec(((choices if to_experts else rows).shape[0], matrix.shape[1]), matrix.dtype),))


@op
def moe_permute(x: Rows, rows: Dense, choices: Dense) -> Call:
    return moved("moe_permute", x, rows, choices, to_experts=True)


@op
def moe_permute_backward(dpermuted: Rows, rows: Dense, choices: Dense) -> Call:
    return moved("moe_permute_backward", dpermuted, rows, choices, to_experts=False)


@op
def moe_unpermute(permuted: Rows, rows: Dense, choices: Dense, weights: Rows) -> Call:
    Checks("moe_unpermute").has("weights", weights, FLOAT32, rows.shape)
    return moved("moe_unpermute", permuted, rows, choices, to_experts=False)


@op
def moe_unpermute_backward(dy: Rows, permuted: Rows, rows: Dense, choices: Dense, weights: Rows) -> Call:
    """-> dpermuted, dweights"""
    check = Checks("moe_unpermute_backward")
    check.has("permuted", permuted, [dy.dtype])
    check.has("weights", weights, FLOAT32, rows.shape)
    call = moved(check.op, dy, rows, choices, to_experts=True)
    return Call(call.unit, (*call.outputs, weights))
