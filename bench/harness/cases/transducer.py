"""The transducer's mean loss with its gradient, and its joint with a ReLU. Padded samples all have the full length."""

import ctypes
import importlib
import importlib.util
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ..case import Case, Contest, eager_and_compiled, loss_and_gradient, poisoned, random
from ..library import Library

HAS_TORCHAUDIO = importlib.util.find_spec("torchaudio") is not None
PROBABILITY = 0.25  # as in bench/calls/transducer_joint.cpp


@dataclass(frozen=True)
class Shape:
    batch: int
    frames: int
    labels: int
    packed: bool = False

    def lengths(self) -> list[tuple[int, int]]:
        """Packed samples have from half to all of the frames, and of the labels."""
        cuts = [(i, 5 * i % self.batch) if self.packed else (0, 0) for i in range(self.batch)]
        steps = 2 * self.batch
        return [(self.frames - self.frames * t // steps, self.labels - self.labels * u // steps) for t, u in cuts]

    def rows(self) -> int:
        return sum(frames * (labels + 1) for frames, labels in self.lengths())

    def name(self) -> str:
        return f"b{self.batch}_t{self.frames}_u{self.labels}"


class Samples:
    """A shape's lengths on the device. ctypes passes it as the `samples` of bench/calls/transducer.hpp."""

    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        self.padded = (shape.batch, shape.frames, shape.labels + 1)
        self.frames, self.labels = torch.tensor(shape.lengths(), dtype=torch.int32, device="cuda").T.contiguous()
        has_frame = torch.arange(shape.frames, device="cuda") < self.frames[:, None]
        has_position = torch.arange(shape.labels + 1, device="cuda") <= self.labels[:, None]
        self.nodes = (has_frame[:, :, None] & has_position[:, None, :]).nonzero(as_tuple=True)
        extents = (shape.batch, shape.frames, shape.labels, shape.rows(), shape.packed)
        self._as_parameter_ = (ctypes.c_int64 * 7)(*extents, self.frames.data_ptr(), self.labels.data_ptr())

    def unpack(self, rows: Tensor) -> Tensor:
        if not self.shape.packed:
            return rows.view(*self.padded, -1)
        return rows.new_zeros(*self.padded, rows.shape[-1]).index_put(self.nodes, rows)


def blank_and_label(logits: Tensor, columns: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
    """The two log-probabilities of each row that the lattice uses."""
    return logits.gather(-1, columns).to(dtype) - logits.to(dtype).logsumexp(-1, keepdim=True)


def float64_loss(samples: Samples, columns: Tensor, logits: Tensor) -> Tensor:
    """Within a frame, the recursion is a cumulative sum."""
    blanks, labels = samples.unpack(blank_and_label(logits, columns, torch.float64)).unbind(-1)
    ascents = torch.nn.functional.pad(labels[:, :, :-1].cumsum(-1), (1, 0))
    leaving = [ascents[:, 0] + blanks[:, 0]]
    for frame in range(1, samples.shape.frames):
        leaving.append((leaving[-1] - ascents[:, frame]).logcumsumexp(-1) + ascents[:, frame] + blanks[:, frame])
    each = torch.arange(samples.shape.batch, device="cuda")
    return -torch.stack(leaving, 1)[each, samples.frames.long() - 1, samples.labels.long()].mean()


def torchaudio_peers(samples: Samples, logits: Tensor, labels: Tensor, columns: Tensor) -> dict[str, Any]:
    """torchaudio has neither packing nor bf16: it gets padded logits in fp16. The second peer leaves it only the
    lattice, and compiles the passes over the logits."""
    rnnt_loss = importlib.import_module("torchaudio.functional").rnnt_loss
    padded = samples.unpack(logits).to(torch.float32 if logits.dtype == torch.float32 else torch.float16)
    gathered = torch.compile(blank_and_label, dynamic=False, fullgraph=True)
    ones = torch.ones_like(labels)

    def whole(leaf: Tensor) -> Any:
        return rnnt_loss(leaf, labels, samples.frames, samples.labels)

    def lattice_only(leaf: Tensor) -> Any:
        pairs = samples.unpack(gathered(leaf, columns))
        return rnnt_loss(pairs, ones, samples.frames, samples.labels, blank=0, fused_log_softmax=False)

    return {
        "torchaudio": partial(loss_and_gradient, whole, padded),
        "torch.compile": partial(loss_and_gradient, lattice_only, logits),
    }


def loss(shape: Shape, classes: int, dtype: torch.dtype, library: Library) -> Contest:
    samples, logits = Samples(shape), random(shape.rows(), classes, dtype=dtype)
    labels = torch.randint(classes - 1, (shape.batch, shape.labels), dtype=torch.int32, device="cuda")
    next_labels = torch.nn.functional.pad(labels, (0, 1))[samples.nodes[0], samples.nodes[2]].long()
    columns = torch.stack([torch.full_like(next_labels, classes - 1), next_labels], -1)
    outputs = [poisoned(1, dtype=torch.float32), poisoned(*logits.shape, dtype=dtype)]
    entry = f"transducer_loss_{str(dtype).removeprefix('torch.')}"
    peers = torchaudio_peers(samples, logits, labels, columns) if HAS_TORCHAUDIO else {}
    return Contest(
        partial(library.call, entry, samples, classes, logits, labels, *outputs),
        peers,
        lambda: outputs,
        lambda: loss_and_gradient(partial(float64_loss, samples, columns), logits.float()),
        uncaptured=list(peers),
    )


class Joint:
    """The peers draw masks of their own, and their backward reads a stored one."""

    def __init__(self, shape: Shape, cols: int, drops: bool, library: Library) -> None:
        self.samples, self.drops = Samples(shape), drops
        self.f, self.g = random(shape.batch, shape.frames, cols), random(shape.batch, shape.labels + 1, cols)
        self.library, self.cols = library, cols
        self.y = poisoned(shape.rows(), cols)
        self.call("transducer_joint", torch.ones_like(self.f), torch.ones_like(self.g), self.y)
        self.kept = self.y != 0
        self.y.fill_(torch.nan)

    def call(self, name: str, *tensors: Tensor) -> None:
        self.library.call(name, self.samples, self.cols, self.drops, *tensors)

    def sums(self, f: Tensor, g: Tensor) -> Tensor:
        sample, frame, position = self.samples.nodes
        if self.samples.shape.packed:
            return f[sample, frame] + g[sample, position]
        return (f[:, :, None] + g[:, None]).flatten(0, 2)

    def with_our_mask(self, values: Tensor) -> Tensor:
        return values * self.kept / (1 - PROBABILITY) if self.drops else values

    def forward(self, f: Tensor, g: Tensor) -> Tensor:
        y = self.sums(f, g).relu()
        return torch.nn.functional.dropout(y, PROBABILITY) if self.drops else y

    def backward(self, dy: Tensor, f: Tensor, g: Tensor) -> list[Tensor]:
        gated = self.samples.unpack(torch.where(self.sums(f, g) > 0, self.with_our_mask(dy), 0))
        return [gated.sum(2), gated.sum(1)]


def joint_forward(shape: Shape, cols: int, drops: bool, library: Library) -> Contest:
    joint = Joint(shape, cols, drops, library)
    return Contest(
        partial(joint.call, "transducer_joint", joint.f, joint.g, joint.y),
        eager_and_compiled(joint.forward, joint.f, joint.g),
        lambda: [joint.y],
        lambda: [joint.with_our_mask(joint.sums(joint.f.float(), joint.g.float()).relu())],
    )


def joint_backward(shape: Shape, cols: int, drops: bool, library: Library) -> Contest:
    joint = Joint(shape, cols, drops, library)
    inputs = [random(shape.rows(), cols), joint.f, joint.g]
    outputs = [poisoned(*joint.f.shape), poisoned(*joint.g.shape)]
    return Contest(
        partial(joint.call, "transducer_joint_backward", *inputs, *outputs),
        eager_and_compiled(joint.backward, *inputs),
        lambda: outputs,
        lambda: joint.backward(*(each.float() for each in inputs)),
    )


def loss_case(form: str, shape: Shape, classes: int, dtype: torch.dtype) -> Case:
    name = f"transducer_loss_and_grad{form}/{shape.name()}_v{classes}"
    return Case(name, 3 * dtype.itemsize * shape.rows() * classes, partial(loss, shape, classes, dtype))


def joint_cases(form: str, shape: Shape, cols: int, drops: bool) -> list[Case]:
    name, moved = f"{shape.name()}_h{cols}", 2 * shape.rows() * cols
    return [
        Case(f"transducer_joint{form}_fwd/{name}", moved, partial(joint_forward, shape, cols, drops)),
        Case(f"transducer_joint{form}_bwd/{name}", moved, partial(joint_backward, shape, cols, drops)),
    ]


PADDED, PACKED = Shape(16, 256, 64), Shape(32, 256, 64, packed=True)
CASES = [
    loss_case("", PADDED, 1024, torch.float32),
    loss_case("", Shape(16, 400, 200), 29, torch.float32),
    loss_case("_bf16", PADDED, 1024, torch.bfloat16),
    loss_case("_bf16", PADDED, 1025, torch.bfloat16),
    loss_case("_bf16_packed", PACKED, 1024, torch.bfloat16),
    *joint_cases("_relu", PADDED, 1024, False),
    *joint_cases("_relu_dropout_packed", PACKED, 512, True),
]
