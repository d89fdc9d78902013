"""The trainer's model and optimizer in plain fp32 PyTorch. It repeats the steps that `trainer --trace` recorded."""

import json
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import nn
from torch.nn import functional

VOCABULARY = 256


@dataclass(frozen=True)
class Settings:
    window: int
    width: int
    hidden: int
    blocks: int
    experts: int
    top_k: int
    aux_loss: float
    batch: int
    steps: int
    lr: float
    warmup: int
    weight_decay: float
    beta1: float
    beta2: float
    max_grad_norm: float
    norm_eps: float

    def lr_factor(self, step: int) -> float:
        if step < self.warmup:
            return (step + 1) / self.warmup
        return (self.steps - step) / max(self.steps - self.warmup, 1)


def feed_forward(x: torch.Tensor, up: torch.Tensor, down: torch.Tensor) -> torch.Tensor:
    gate, value = functional.linear(x, up).chunk(2, dim=1)
    return functional.linear(functional.silu(gate) * value, down)


def mixture_of_experts(
    x: torch.Tensor, router: torch.Tensor, up: torch.Tensor, down: torch.Tensor, chosen: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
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
    def __init__(self, settings: Settings, weights: torch.Tensor) -> None:
        width, hidden, experts = settings.width, settings.hidden, settings.experts
        block: list[tuple[int, ...]] = [(width,), (2 * hidden, width), (width, hidden)]
        if experts:
            block = [(width,), (experts, width), (experts, 2 * hidden, width), (experts, width, hidden)]
        shapes = [(VOCABULARY, width // settings.window), *block * settings.blocks, (width,), (VOCABULARY, width)]
        parts = weights.split([torch.Size(shape).numel() for shape in shapes])
        self.parameters = [nn.Parameter(part.reshape(shape).clone()) for part, shape in zip(parts, shapes, strict=True)]
        self.settings = settings

    def normalize(self, x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
        return functional.rms_norm(x, weight.shape, weight, self.settings.norm_eps)

    def logits(self, contexts: torch.Tensor, choices: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """With the sum of the blocks' auxiliary losses."""
        embedding, *blocks, final_norm, head = self.parameters
        x = functional.embedding(contexts, embedding).flatten(start_dim=1)
        aux_loss = x.new_zeros(())
        size = len(blocks) // self.settings.blocks
        for first in range(0, len(blocks), size):
            norm, *router, up, down = blocks[first : first + size]
            normed = self.normalize(x, norm)
            if router:
                y, balance, _ = mixture_of_experts(normed, router[0], up, down, choices[first // size])
                aux_loss = aux_loss + self.settings.aux_loss * balance
            else:
                y = feed_forward(normed, up, down)
            x = x + y
        return functional.linear(self.normalize(x, final_norm), head), aux_loss


def read_tensor(path: Path, dtype: torch.dtype) -> torch.Tensor:
    return torch.frombuffer(bytearray(path.read_bytes()), dtype=dtype)


def recorded_losses(trace: Path) -> list[float]:
    return [float(loss) for loss in read_tensor(trace / "losses.f32", torch.float32)]


def repeated_losses(trace: Path) -> list[float]:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    settings = Settings(**json.loads((trace / "settings.json").read_text()))
    twin = Twin(settings, read_tensor(trace / "weights.f32", torch.float32).to(device))
    contexts = read_tensor(trace / "contexts.u8", torch.uint8).view(-1, settings.batch, settings.window)
    labels = read_tensor(trace / "labels.u8", torch.uint8).view(-1, settings.batch)
    # A choice that is close to a tie can fall either way, after which two runs drift apart. So these are given too.
    choices = torch.empty(len(labels), 0)
    if settings.experts:
        choices = read_tensor(trace / "experts.i32", torch.int32).view(len(labels), settings.blocks, settings.batch, -1)

    optimizer = torch.optim.AdamW(
        twin.parameters, settings.lr, betas=(settings.beta1, settings.beta2), weight_decay=settings.weight_decay
    )
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, settings.lr_factor)
    losses = []
    for context, label, chosen in zip(
        *(each.to(device, torch.long) for each in (contexts, labels, choices)), strict=True
    ):
        optimizer.zero_grad()
        logits, aux_loss = twin.logits(context, chosen)
        loss = functional.cross_entropy(logits, label)
        (loss + aux_loss).backward()
        nn.utils.clip_grad_norm_(twin.parameters, settings.max_grad_norm)
        optimizer.step()
        schedule.step()
        losses.append(loss.item())
    return losses
