"""Swaps fusedops' RMSNorm, SwiGLU, RoPE and loss into a Hugging Face Llama."""

from functools import partial
from typing import Any

import fusedops_torch as fo
import torch
from torch import Tensor, nn
from transformers import LlamaForCausalLM
from transformers.modeling_outputs import CausalLMOutputWithPast
from transformers.modeling_utils import ALL_ATTENTION_FUNCTIONS
from transformers.models.llama.modeling_llama import eager_attention_forward
from transformers.utils import can_return_tuple


def fuse(model: LlamaForCausalLM) -> LlamaForCausalLM:
    """Changes this instance only. Its classes, parameters and state dict stay as they are."""
    if model.config.hidden_act not in ("silu", "swish"):
        raise ValueError(f"the model's activation is {model.config.hidden_act}, and SwiGLU needs silu")
    forwards = [(model, with_loss), (model.model.norm, norm)]
    for layer in model.model.layers:
        forwards += [(layer, decoder_layer), (layer.self_attn, attention), (layer.mlp, mlp)]
        forwards += [(layer.input_layernorm, norm), (layer.post_attention_layernorm, norm)]
    for module, forward in forwards:
        module.forward = partial(forward, module)
    return model


def norm(self: nn.Module, x: Tensor, residual: Tensor | None = None) -> Any:
    return fo.rms_norm(x, self.weight, self.variance_epsilon, residual=residual)


def mlp(self: nn.Module, x: Tensor) -> Tensor:
    return self.down_proj(fo.swiglu(self.gate_proj(x), self.up_proj(x)))


def decoder_layer(self: nn.Module, hidden_states: Tensor, **kwargs: Any) -> Tensor:
    attended, _ = self.self_attn(self.input_layernorm(hidden_states), **kwargs)
    normalized, stream = self.post_attention_layernorm(attended, residual=hidden_states)
    return stream + self.mlp(normalized)


def attention(
    self: nn.Module,
    x: Tensor,
    position_embeddings: tuple[Tensor, Tensor],
    attention_mask: Tensor | None = None,
    past_key_values: Any = None,
    **kwargs: Any,
) -> tuple[Tensor, Tensor | None]:
    # The model's tables have each angle twice, and rows for one sequence or for each. In the second case, the batch
    # is rotated as one long sequence.
    cos, sin = (table.flatten(0, 1)[:, : self.head_dim // 2] for table in position_embeddings)
    q, k, v = (project(x).unflatten(-1, (-1, self.head_dim)) for project in (self.q_proj, self.k_proj, self.v_proj))
    q, k = fo.rope(q.view(-1, len(cos), *q.shape[2:]), k.view(-1, len(cos), *k.shape[2:]), cos, sin)
    q, k, v = (each.view(*x.shape[:2], -1, self.head_dim).transpose(1, 2) for each in (q, k, v))
    if past_key_values is not None:
        k, v = past_key_values.update(k, v, self.layer_idx)
    attend = ALL_ATTENTION_FUNCTIONS.get_interface(self.config._attn_implementation, eager_attention_forward)
    dropout = self.attention_dropout if self.training else 0.0
    out, weights = attend(self, q, k, v, attention_mask, dropout=dropout, scaling=self.scaling, **kwargs)
    return self.o_proj(out.flatten(2)), weights


@can_return_tuple
def with_loss(
    self: LlamaForCausalLM,
    input_ids: Tensor | None = None,
    attention_mask: Tensor | None = None,
    position_ids: Tensor | None = None,
    past_key_values: Any = None,
    inputs_embeds: Tensor | None = None,
    labels: Tensor | None = None,
    use_cache: bool | None = None,
    logits_to_keep: int | Tensor = 0,
    **kwargs: Any,
) -> CausalLMOutputWithPast:
    """`generate` and `Trainer` read this signature. Training in 16 bits stores no logits, so it returns none."""
    inputs = {"input_ids": input_ids, "inputs_embeds": inputs_embeds, "use_cache": use_cache}
    context = {"attention_mask": attention_mask, "position_ids": position_ids, "past_key_values": past_key_values}
    body = self.model(**inputs, **context, **kwargs)
    x = body.last_hidden_state[:, slice(-logits_to_keep, None) if isinstance(logits_to_keep, int) else logits_to_keep]
    in_16_bits = x.element_size() == 2 or torch.is_autocast_enabled(x.device.type)
    has_plain_head = type(self.lm_head) is nn.Linear and self.lm_head.bias is None  # an adapter would be bypassed
    skips_logits = labels is not None and self.training and in_16_bits and has_plain_head
    logits = None if skips_logits else self.lm_head(x)
    loss = None if labels is None else next_token_loss(x, self.lm_head, logits, labels, **kwargs)
    kept = {"past_key_values": body.past_key_values, "hidden_states": body.hidden_states, "attentions": body.attentions}
    return CausalLMOutputWithPast(loss=loss, logits=logits, **kept)


def next_token_loss(
    x: Tensor,
    head: nn.Module,
    logits: Tensor | None,
    labels: Tensor,
    ignore_index: int = -100,
    shift_labels: Tensor | None = None,
    num_items_in_batch: Tensor | int | None = None,
    **_: Any,
) -> Tensor:
    if shift_labels is None:
        shift_labels = nn.functional.pad(labels[..., 1:], (0, 1), value=ignore_index)
    targets = shift_labels.to(x.device).reshape(x.shape[:-1])
    # Under gradient accumulation, `Trainer` counts the labels of all the batches.
    reduction = "mean" if num_items_in_batch is None else "sum"
    if logits is None:
        loss = fo.linear_cross_entropy(x, head.weight, targets, ignore_index=ignore_index, reduction=reduction)
    else:
        loss = fo.cross_entropy(logits, targets, ignore_index=ignore_index, reduction=reduction)
    return loss if num_items_in_batch is None else loss / torch.as_tensor(num_items_in_batch, device=loss.device)
