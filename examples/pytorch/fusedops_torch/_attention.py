"""Attention that never stores its scores."""

from typing import Any

import torch
from torch import Tensor

from ._operators import Context, Gradient, Tensors, define
from ._precision import factor
from ._scores import Window, over_scores, sides_of, summed_to


def backward(ctx: Context, dout: Tensor | None, dlse: Tensor | None) -> Tensors:
    out, lse, q, k, v, bias, *extras = ctx.saved_tensors
    bias_grad = ctx.needs_input_grad[3]
    # The kernel sums the bias's gradient over samples and heads, but not over queries.
    sums_queries = bias_grad and bias.shape[2] != q.shape[1]
    per_query = bias.expand(-1, -1, q.shape[1], -1) if sums_queries else bias
    dout = torch.zeros_like(out) if dout is None else dout
    dq, dk, dv, dbias, dsinks = attention_backward_op(
        dout, out, dlse, lse, q, k, v, per_query, *extras, *ctx.options, bias_grad
    )
    return dq, dk, dv, summed_to(dbias, bias.shape) if sums_queries else dbias, None, dsinks


attention_op = define("attention", 2, Gradient(lambda inputs, outputs: (*outputs, *inputs), backward, outputs=(0, 1)))
attention_backward_op = define("attention_backward", 5)


def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    *,
    causal: bool = False,
    window: Window | None = None,
    bottom_right: bool = False,
    scale: float | None = None,
    bias: Tensor | None = None,
    alibi_slopes: Tensor | None = None,
    soft_cap: float = 0.0,
    sinks: Tensor | None = None,
    dropout: float = 0.0,
    query_starts: Tensor | None = None,
    query_lengths: Tensor | None = None,
    key_starts: Tensor | None = None,
    key_lengths: Tensor | None = None,
    return_lse: bool = False,
) -> Any:
    """On [batch, tokens, heads, size]. `bias` broadcasts to [batch, heads, queries, keys].

    With `return_lse` it returns (out, lse), and the log-sum-exp is [batch, heads, queries].
    """
    if q.ndim != 4 or k.ndim != 4:
        raise ValueError("fusedops: attention: q, k and v must be [batch, tokens, heads, size]")
    batch, queries, heads, size = q.shape
    if bias is not None:
        bias = over_scores("attention: bias", bias, (batch, heads, queries, k.shape[1]))
    if alibi_slopes is not None:
        if torch.is_grad_enabled() and alibi_slopes.requires_grad:
            raise ValueError("fusedops: attention: alibi_slopes get no gradient, so they must not require one")
        alibi_slopes = alibi_slopes.float()
    sinks = None if sinks is None else sinks.float()
    # Drawn on the device, so a graph's replay gets a new one, and a checkpoint's recomputation the same.
    key = torch.randint(2**62, (2,), device=q.device) if dropout else None
    sequences = (query_starts, query_lengths, key_starts, key_lengths)
    scale = max(size, 1) ** -0.5 if scale is None else scale
    options = (*sides_of("attention", window, causal), bottom_right, scale, soft_cap, dropout)
    out, lse = attention_op(factor(q), factor(k), factor(v), bias, alibi_slopes, sinks, *sequences, key, *options)
    return (out, lse) if return_lse else out
