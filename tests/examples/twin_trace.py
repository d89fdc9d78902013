"""Repeats the steps that `trainer --trace` recorded with the PyTorch twin, in fp32."""

from dataclasses import dataclass
from pathlib import Path
from typing import get_type_hints

import torch
from twin import Settings, Twin
from twin_dropout import Dropout


@dataclass
class Comparison:
    recorded_losses: list[float]
    repeated_losses: list[float]
    gradient_errors: dict[str, float]  # for each weight in the first step, relative to the norm of its gradient


def repeat(trace: Path) -> Comparison:
    device = "cuda" if torch.cuda.is_available() else "cpu"

    def read(name: str) -> torch.Tensor:
        dtype = torch.float32 if name.endswith(".f32") else torch.int32
        values = torch.frombuffer(bytearray((trace / name).read_bytes()), dtype=dtype).to(device)
        return values if values.is_floating_point() else values.long()

    lines = (trace / "settings.txt").read_text().splitlines()
    texts = {name.replace("-", "_"): value for name, value in map(str.split, lines)}
    settings = Settings(**{name: kind(texts[name]) for name, kind in get_type_hints(Settings).items()})
    probability, seed = float(texts["dropout"]), int(texts["dropout_seed"])
    twin = Twin(settings, settings.split(read("weights.f32")), torch.float32)
    result = Comparison(read("losses.f32").tolist(), [], {})
    steps = len(result.recorded_losses)
    inputs, labels = read("inputs.i32").view(steps, -1), read("labels.i32").view(steps, -1)
    # A choice that is close to a tie can fall either way, after which two runs drift apart. So these are given too.
    choices = read("experts.i32").view(steps, settings.layers, -1, settings.top_k) if settings.experts else None

    for step in range(steps):
        drop = Dropout(probability, seed, step) if probability else None
        loss, aux_loss = twin.loss(inputs[step], labels[step], None if choices is None else choices[step], drop)
        (loss + aux_loss).backward()
        if step == 0:
            gradients = settings.split(read("gradients.f32"))
            for name, ours, weight in zip(settings.shapes(), gradients, twin.parameters, strict=True):
                result.gradient_errors[name] = float((ours - weight.grad).norm() / weight.grad.norm())
        twin.update(step)
        result.repeated_losses.append(loss.item())
    return result
