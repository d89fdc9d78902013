"""A mixture of experts: the router, the grouped product, and the layer that they make."""

from typing import Any

import jax
import jax.numpy as jnp

from ._activation import swiglu
from ._autodiff import Wanted, as_array, differentiable, picked, unless_zero
from ._kernel import Arguments, Kernel
from ._loader.ops.checks import Checks
from ._primitive import run
from ._types import as_matrix, gathered

ROUTER = Kernel("moe_router")
ROUTER_BACKWARD = Kernel("moe_router_backward")
SORT = Kernel("moe_sort")
PERMUTE = Kernel("moe_permute")
PERMUTE_BACKWARD = Kernel("moe_permute_backward")
UNPERMUTE = Kernel("moe_unpermute")
UNPERMUTE_BACKWARD = Kernel("moe_unpermute_backward")
GROUPED_GEMM = Kernel("grouped_gemm")
GROUPED_GEMM_WEIGHT_GRAD = Kernel("grouped_gemm_weight_grad")


def _route(a: Arguments, _wanted: Wanted) -> tuple[Any, Arguments]:
    experts, weights, aux_loss, aux_counts = run(ROUTER, a)
    saved = picked(a, "logits", "expert_bias") | {"experts": experts, "aux_counts": aux_counts}
    return (experts, weights, aux_loss), saved


def _route_backward(a: Arguments, upstream: Any, _wanted: Wanted) -> Arguments:
    _, dweights, daux_loss = upstream
    return {"logits": run(ROUTER_BACKWARD, a, dweights=as_array(dweights), daux_loss=unless_zero(daux_loss))[0]}


def moe_router(
    logits: jax.Array,
    top_k: int,
    *,
    score: str = "softmax_of_chosen",
    scaling_factor: float = 1.0,
    expert_bias: jax.Array | None = None,
    groups: int = 1,
    chosen_groups: int = 1,
    aux_loss_coeff: float = 0.0,
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Returns each token's best experts, their float32 weights, and the auxiliary loss. `logits` is [..., experts]."""
    Checks("moe_router").require(logits.shape, "logits has 0 axes, it must have at least 1")
    options = {"top_k": top_k, "score": score, "scaling_factor": scaling_factor, "aux_loss_coeff": aux_loss_coeff}
    options |= {"groups": groups, "chosen_groups": chosen_groups}
    tensors = {"logits": as_matrix(logits), "expert_bias": expert_bias}
    experts, weights, aux_loss = differentiable(_route, _route_backward, tensors, options)
    shape = (*logits.shape[:-1], top_k)
    return experts.reshape(shape), weights.reshape(shape), jnp.zeros((), jnp.float32) if aux_loss is None else aux_loss


def _grouped(a: Arguments, _wanted: Wanted) -> tuple[Any, Arguments]:
    return run(GROUPED_GEMM, a, a=a["x"], b=a["weight"], transposed=True)[0], picked(a, "x", "weight", "group_sizes")


def _grouped_backward(a: Arguments, upstream: Any, wanted: Wanted) -> Arguments:
    dy = as_array(upstream)
    dx = run(GROUPED_GEMM, a, a=dy, b=a["weight"], transposed=False)[0] if "x" in wanted else None
    return {"x": dx, "weight": run(GROUPED_GEMM_WEIGHT_GRAD, a, dy=dy)[0] if "weight" in wanted else None}


def grouped_linear(x: jax.Array, weight: jax.Array, group_sizes: jax.Array) -> jax.Array:
    """Each group of rows of `x` times the transpose of its own matrix in `weight`, which is [groups, out, in]."""
    return differentiable(_grouped, _grouped_backward, {"x": x, "weight": weight, "group_sizes": group_sizes}, {})


def _permute(a: Arguments, _wanted: Wanted) -> tuple[Any, Arguments]:
    return run(PERMUTE, a)[0], picked(a, "rows", "choices")


def _permute_backward(a: Arguments, upstream: Any, _wanted: Wanted) -> Arguments:
    return {"x": run(PERMUTE_BACKWARD, a, dpermuted=as_array(upstream))[0]}


def _unpermute(a: Arguments, _wanted: Wanted) -> tuple[Any, Arguments]:
    return run(UNPERMUTE, a)[0], picked(a, "permuted", "rows", "choices", "weights")


def _unpermute_backward(a: Arguments, upstream: Any, _wanted: Wanted) -> Arguments:
    dpermuted, dweights = run(UNPERMUTE_BACKWARD, a, dy=as_array(upstream))
    return {"permuted": dpermuted, "weights": dweights}


def moe_experts(
    x: jax.Array, experts: jax.Array, weights: jax.Array, up_weight: jax.Array, down_weight: jax.Array
) -> jax.Array:
    """The weighted sum of each token's SwiGLU experts, of which -1 is none.

    `up_weight` is [experts, 2 * hidden, width], with the gate first, and `down_weight` is [experts, width, hidden].
    """
    fits = x.ndim == experts.ndim > 0 and x.shape[:-1] == experts.shape[:-1] and weights.shape == experts.shape
    shapes = f"x, experts and weights have the shapes {x.shape}, {experts.shape} and {weights.shape}"
    Checks("moe_experts").require(fits, f"{shapes}, they must have [..., width], [..., top_k] and [..., top_k]")
    sorting = ({"experts": as_matrix(experts)}, {"expert_count": len(up_weight)})
    rows, choices, group_sizes = differentiable(lambda a, _: (run(SORT, a), {}), lambda *_: {}, *sorting)
    row_map = {"rows": rows, "choices": choices}
    permuted = differentiable(_permute, _permute_backward, {"x": as_matrix(x)} | row_map, {})
    permuted = grouped_linear(swiglu(grouped_linear(permuted, up_weight, group_sizes)), down_weight, group_sizes)
    tensors = {"permuted": permuted, "weights": as_matrix(weights).astype(jnp.float32)} | row_map
    return differentiable(_unpermute, _unpermute_backward, tensors, {}).reshape(*x.shape[:-1], permuted.shape[-1])


def moe(
    x: jax.Array,
    router_weight: jax.Array,
    up_weight: jax.Array,
    down_weight: jax.Array,
    top_k: int,
    **router_options: Any,
) -> tuple[jax.Array, jax.Array]:
    """The whole layer, and its auxiliary loss. `router_weight` is [experts, width]; the options are `moe_router`'s."""
    counts = f"router_weight has {len(router_weight)} experts, up_weight has {len(up_weight)}"
    Checks("moe").require(len(router_weight) == len(up_weight), counts)
    # By default a GPU would round a float32 router to TF32, which changes the experts that are chosen.
    logits = jnp.matmul(x, gathered(router_weight, 2).T, precision="highest", preferred_element_type=jnp.float32)
    experts, weights, aux_loss = moe_router(logits, top_k, **router_options)
    return moe_experts(x, experts, weights, up_weight, down_weight), aux_loss
