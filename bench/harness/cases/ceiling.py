"""The memory limit. It is a kernel, because a captured copy would run on the slower copy engine."""

import torch

from ..case import Case, Contest, poisoned, random
from ..library import Library

BYTES = 1 << 29


def stream(library: Library) -> Contest:
    source, target = random(BYTES // 2), poisoned(BYTES // 2)
    return Contest(
        lambda: library.call("stream", BYTES, source, target),
        {"PyTorch": lambda: torch.neg(source, out=target)},
        lambda: [target],
        lambda: [source.float()],
    )


CASE = Case("ceiling/stream", 2 * BYTES, stream)
