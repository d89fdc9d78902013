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


class Twin:
    def __init__(self, settings: Settings, weights: torch.Tensor) -> None:
        width, hidden = settings.width, settings.hidden
        block = [(width,), (width, 2 * hidden), (hidden, width)]
        shapes = [(VOCABULARY, width // settings.window), *block * settings.blocks, (width,), (width, VOCABULARY)]
        parts = weights.split([torch.Size(shape).numel() for shape in shapes])
        self.parameters = [nn.Parameter(part.reshape(shape).clone()) for part, shape in zip(parts, shapes, strict=True)]
        self.settings = settings

    def normalize(self, x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
        return functional.rms_norm(x, weight.shape, weight, self.settings.norm_eps)

    def logits(self, contexts: torch.Tensor) -> torch.Tensor:
        embedding, *blocks, final_norm, head = self.parameters
        x = functional.embedding(contexts, embedding).flatten(start_dim=1)
        for norm, up, down in zip(blocks[0::3], blocks[1::3], blocks[2::3], strict=True):
            gate, value = (self.normalize(x, norm) @ up).chunk(2, dim=1)
            x = x + (functional.silu(gate) * value) @ down
        return self.normalize(x, final_norm) @ head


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

    optimizer = torch.optim.AdamW(
        twin.parameters, settings.lr, betas=(settings.beta1, settings.beta2), weight_decay=settings.weight_decay
    )
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, settings.lr_factor)
    losses = []
    for context, label in zip(contexts.to(device, torch.long), labels.to(device, torch.long), strict=True):
        optimizer.zero_grad()
        loss = functional.cross_entropy(twin.logits(context), label)
        loss.backward()
        nn.utils.clip_grad_norm_(twin.parameters, settings.max_grad_norm)
        optimizer.step()
        schedule.step()
        losses.append(loss.item())
    return losses
