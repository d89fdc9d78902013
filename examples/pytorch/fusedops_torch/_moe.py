"""A mixture of experts, and its parts. Nothing here reads the device's memory on the host."""

from typing import Any

import torch
from torch import Tensor

from ._activation import swiglu
from ._kernels import as_matrix
from ._operators import Context, Gradient, Tensors, define
from ._precision import factor, factors, promoted


def keep_inputs(inputs: Tensors, outputs: Tensors) -> Tensors:
    return inputs


def router_keep(inputs: Tensors, outputs: Tensors) -> Tensors:
    logits, expert_bias = inputs
    experts, _, _, aux_counts = outputs
    return logits, expert_bias, experts, aux_counts


def router_backward(ctx: Context, dweights: Tensor | None, daux_loss: Tensor | None) -> Tensors:
    logits, expert_bias, experts, aux_counts = ctx.saved_tensors
    dweights = torch.zeros_like(experts, dtype=torch.float32) if dweights is None else dweights
    return (router_backward_op(dweights, daux_loss, logits, expert_bias, experts, aux_counts, *ctx.options[1:]),)


def permute_backward(ctx: Context, dpermuted: Tensor) -> Tensors:
    return (permute_backward_op(dpermuted, *ctx.saved_tensors),)


def unpermute_backward(ctx: Context, dy: Tensor) -> Tensors:
    dpermuted, dweights = unpermute_backward_op(dy, *ctx.saved_tensors)
    return dpermuted, None, None, dweights


def grouped_backward(ctx: Context, dy: Tensor) -> Tensors:
    x, weight, group_sizes = ctx.saved_tensors
    (transposed,) = ctx.options
    x_grad, weight_grad = ctx.needs_input_grad[:2]
    dx = grouped_gemm_op(dy, weight, group_sizes, not transposed) if x_grad else None
    left, right = (dy, x) if transposed else (x, dy)
    return dx, grouped_weight_grad_op(left, right, group_sizes) if weight_grad else None


router_op = define("moe_router", 4, Gradient(router_keep, router_backward, outputs=(1, 2)))
router_backward_op = define("moe_router_backward")
sort_op = define("moe_sort", 3)
permute_op = define("moe_permute", 1, Gradient(lambda inputs, outputs: inputs[1:], permute_backward))
permute_backward_op = define("moe_permute_backward")
unpermute_op = define("moe_unpermute", 1, Gradient(keep_inputs, unpermute_backward))
unpermute_backward_op = define("moe_unpermute_backward", 2)
grouped_gemm_op = define("grouped_gemm", 1, Gradient(keep_inputs, grouped_backward))
grouped_weight_grad_op = define("grouped_gemm_weight_grad")


def moe_router(
    logits: Tensor,
    top_k: int,
    *,
    score: str = "softmax_of_chosen",
    scaling_factor: float = 1.0,
    expert_bias: Tensor | None = None,
    groups: int = 1,
    chosen_groups: int = 1,
    aux_loss_coeff: float = 0.0,
) -> tuple[Tensor, Tensor, Tensor]:
    """Each token's `top_k` best experts (int32), their weights (float32), and the auxiliary loss."""
    # It only ranks, so its gradient is zero.
    expert_bias = None if expert_bias is None else expert_bias.detach().float()
    options = (top_k, score, scaling_factor, groups, chosen_groups, aux_loss_coeff)
    experts, weights, aux_loss, _ = router_op(as_matrix(logits), expert_bias, *options)
    shape = (*logits.shape[:-1], top_k)
    return experts.view(shape), weights.view(shape), weights.new_zeros(()) if aux_loss is None else aux_loss


def grouped_linear(x: Tensor, weight: Tensor, group_sizes: Tensor) -> Tensor:
    """`weight` is [groups, out, in], and each takes its run of the rows of `x`. Rows after the last run get zeros."""
    return grouped_gemm_op(*factors(x, weight), group_sizes, True)


def moe_experts(x: Tensor, experts: Tensor, weights: Tensor, up_weight: Tensor, down_weight: Tensor) -> Tensor:
    """The weighted sum of each token's SwiGLU experts, of which -1 is none.

    `up_weight` is [experts, 2 * inner, hidden] with the gate first, and `down_weight` is [experts, hidden, inner].
    """
    if experts.shape[:-1] != x.shape[:-1] or weights.shape != experts.shape:
        shapes = f"x has the shape {tuple(x.shape)}, experts {tuple(experts.shape)} and weights {tuple(weights.shape)}"
        raise ValueError(f"fusedops: moe_experts: {shapes}, they must be [..., hidden] and twice [..., top_k]")
    rows, choices, group_sizes = sort_op(as_matrix(experts), up_weight.shape[0])
    permuted = permute_op(as_matrix(factor(x)), rows, choices)
    inner = swiglu(grouped_linear(permuted, up_weight, group_sizes))
    y = unpermute_op(grouped_linear(inner, down_weight, group_sizes), rows, choices, as_matrix(weights.float()))
    return y.view(*x.shape[:-1], y.shape[-1])


def moe(
    x: Tensor, router_weight: Tensor, up_weight: Tensor, down_weight: Tensor, top_k: int, **router_options: Any
) -> tuple[Tensor, Tensor]:
    """`moe_router` on `x @ router_weight.T`, and then `moe_experts`. It returns (y, aux_loss)."""
    if router_weight.shape[:-1] != up_weight.shape[:1]:  # a choice of an expert that does not exist would be dropped
        shapes = f"router_weight has the shape {tuple(router_weight.shape)} and up_weight {tuple(up_weight.shape)}"
        raise ValueError(f"fusedops: moe: {shapes}, they must be [experts, hidden] and [experts, 2 * inner, hidden]")
    # Rounding the logits changes which experts are chosen, so a float32 router stays that under autocast.
    with torch.autocast("cuda" if x.is_cuda else "cpu", enabled=False):
        logits = torch.nn.functional.linear(*promoted(x, router_weight))
    experts, weights, aux_loss = moe_router(logits, top_k, **router_options)
    return moe_experts(x, experts, weights, up_weight, down_weight), aux_loss
