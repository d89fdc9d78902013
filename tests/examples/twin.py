"""The trainer's model and optimizer in PyTorch. The tests run it in fp32, and bench/trainer.py compiled, in bf16."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional
from twin_dropout import Dropout

NORM_EPS = 1e-5
ROPE_BASE = 10_000
MAX_GRAD_NORM = 1


@dataclass(frozen=True)
class Settings:
    """Named as the trainer's flags."""

    layers: int
    heads: int
    kv_heads: int
    width: int
    hidden: int
    vocabulary: int
    context: int
    batch: int
    steps: int
    warmup: int
    lr: float
    min_lr: float
    beta1: float
    beta2: float
    weight_decay: float
    experts: int = 0
    top_k: int = 2
    aux_loss: float = 0.01

    @property
    def head_size(self) -> int:
        return self.width // self.heads

    def lr_at(self, step: int) -> float:
        if step < self.warmup:
            return self.lr * (step + 1) / (self.warmup + 1)
        progress = (step - self.warmup) / (self.steps - self.warmup)
        return self.min_lr + (self.lr - self.min_lr) * (1 + math.cos(math.pi * progress)) / 2

    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Of the weights, in the trainer's order."""
        width, stacked = self.width, (self.experts,) if self.experts else ()
        block = {
            "attention_norm": (width,),
            "qkv": ((self.heads + 2 * self.kv_heads) * self.head_size, width),
            "project": (width, width),
            "feed_forward_norm": (width,),
            **({"router": (self.experts, width)} if self.experts else {}),
            "up": (*stacked, 2 * self.hidden, width),
            "down": (*stacked, width, self.hidden),
        }
        blocks = {f"{name} {i}": shape for i in range(self.layers) for name, shape in block.items()}
        return {"embedding": (self.vocabulary, width), **blocks, "norm": (width,), "head": (self.vocabulary, width)}

    def split(self, weights: Tensor) -> list[Tensor]:
        shapes = self.shapes().values()
        parts = weights.split([math.prod(shape) for shape in shapes])
        return [part.view(shape) for part, shape in zip(parts, shapes, strict=True)]


def rms_norm(x: Tensor, weight: Tensor) -> Tensor:
    exact = x.to(weight.dtype)
    return (exact * torch.rsqrt(exact.square().mean(dim=-1, keepdim=True) + NORM_EPS) * weight).to(x.dtype)


def rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    first, second = x.chunk(2, dim=-1)
    return torch.cat([first * cos - second * sin, second * cos + first * sin], dim=-1).to(x.dtype)


def causal_attention(q: Tensor, k: Tensor, v: Tensor, drop: Callable[[Tensor], Tensor] | None) -> Tensor:
    """Each is [batch, heads, tokens, size]."""
    group = q.shape[1] // k.shape[1]
    if drop is None:
        return functional.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=group > 1)
    scores = q @ k.repeat_interleave(group, dim=1).mT / math.sqrt(q.shape[-1])
    hidden = torch.ones_like(scores, dtype=torch.bool).triu(1)
    return drop(scores.masked_fill(hidden, -math.inf).softmax(dim=-1)) @ v.repeat_interleave(group, dim=1)


def feed_forward(x: Tensor, up: Tensor, down: Tensor) -> Tensor:
    gate, value = functional.linear(x, up).chunk(2, dim=1)
    return functional.linear(functional.silu(gate) * value, down)


def mixture_of_experts(
    x: Tensor, router: Tensor, up: Tensor, down: Tensor, chosen: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """The result, the auxiliary loss without its factor, and the number of tokens that each expert got."""
    logits = functional.linear(x, router)
    probabilities = logits.softmax(dim=1)
    weights = probabilities.gather(1, chosen) if chosen.shape[1] == 1 else logits.gather(1, chosen).softmax(dim=1)
    y = torch.zeros_like(x)
    for expert, matrices in enumerate(zip(up, down, strict=True)):
        tokens, choices = (chosen == expert).nonzero(as_tuple=True)
        y = y.index_add(0, tokens, weights[tokens, choices, None] * feed_forward(x[tokens], *matrices))
    counts = chosen.flatten().bincount(minlength=len(router))
    return y, len(router) * (counts * probabilities.mean(dim=0)).sum() / chosen.numel(), counts


class Twin:
    """The residual stream is [batch * context, width], and has the dtype `stream`."""

    def __init__(self, settings: Settings, weights: Sequence[Tensor], stream: torch.dtype) -> None:
        self.settings, self.stream = settings, stream
        self.parameters = [nn.Parameter(weight.clone()) for weight in weights]
        pairs = settings.head_size // 2
        frequencies = ROPE_BASE ** -(torch.arange(pairs, dtype=torch.float64) / pairs)
        angles = torch.arange(settings.context)[:, None, None] * frequencies
        self.cos, self.sin = angles.cos().to(weights[0]), angles.sin().to(weights[0])
        self.optimizer = torch.optim.AdamW(
            [
                {"params": [each for each in self.parameters if each.dim() > 1]},
                {"params": [each for each in self.parameters if each.dim() == 1], "weight_decay": 0},
            ],
            betas=(settings.beta1, settings.beta2),
            weight_decay=settings.weight_decay,
            fused=weights[0].is_cuda,
        )

    def attend(self, x: Tensor, qkv: Tensor, project: Tensor, drop: Callable[[Tensor], Tensor] | None) -> Tensor:
        sizes = self.settings
        heads = functional.linear(x, qkv).view(sizes.batch, sizes.context, -1, sizes.head_size)
        q, k, v = heads.split([sizes.heads, sizes.kv_heads, sizes.kv_heads], dim=2)
        q, k = rotate(q, self.cos, self.sin), rotate(k, self.cos, self.sin)
        out = causal_attention(q.transpose(1, 2), k.transpose(1, 2), v.transpose(1, 2), drop)
        return functional.linear(out.transpose(1, 2).reshape(x.shape), project)

    def loss(
        self, inputs: Tensor, labels: Tensor, choices: Tensor | None = None, drop: Dropout | None = None
    ) -> tuple[Tensor, Tensor]:
        """With the sum of the blocks' auxiliary losses. `choices` are the experts: [layers, tokens, top_k]."""

        def dropped(x: Tensor, place: int) -> Tensor:
            return x if drop is None else drop.elements(place, x)

        embedding, *blocks, final_norm, head = self.parameters
        size = len(blocks) // self.settings.layers
        x = dropped(functional.embedding(inputs, embedding).to(self.stream), 0)
        aux_loss = head.new_zeros(())
        for i in range(self.settings.layers):
            attention_norm, qkv, project, feed_forward_norm, *router, up, down = blocks[i * size : (i + 1) * size]
            drop_scores = None if drop is None else partial(drop.scores, 3 * i + 1)
            x = x + dropped(self.attend(rms_norm(x, attention_norm), qkv, project, drop_scores), 3 * i + 2)
            normed = rms_norm(x, feed_forward_norm)
            if choices is None:
                y = feed_forward(normed, up, down)
            else:
                y, balance, _ = mixture_of_experts(normed, router[0], up, down, choices[i])
                aux_loss = aux_loss + self.settings.aux_loss * balance
            x = x + dropped(y, 3 * i + 3)
        logits = functional.linear(rms_norm(x, final_norm), head)
        return functional.cross_entropy(logits.to(head.dtype), labels), aux_loss

    def update(self, step: int) -> None:
        for group in self.optimizer.param_groups:
            group["lr"] = self.settings.lr_at(step)
        nn.utils.clip_grad_norm_(self.parameters, MAX_GRAD_NORM)
        self.optimizer.step()
        self.optimizer.zero_grad()
