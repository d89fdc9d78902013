"""The page with every case."""

import re

from .comparisons import FAMILIES, Card, Comparison

#: By the start of a peer's name, as some run in several forms.
PEERS = {
    "PyTorch": "E",
    "torch.compile": "C",
    "Liger": "L",
    "cuDNN": "N",
    "cuBLAS": "B",
    "torch._grouped_mm": "G",
    "FlashAttention-2": "F",
    "torchaudio": "A",
}

INTRODUCTION = """\
# Results

`bench/run` writes this page from `bench/results`. [Benchmarks](benchmarks.md) has the method, and says where the
kernels are weaker. The memory limit is {limits}.

A speed-up is over the fastest peer: E is eager PyTorch, C is `torch.compile`, L is Liger, N is cuDNN, B is cuBLAS or
cuBLASLt, G is `torch._grouped_mm`, F is FlashAttention-2, and A is torchaudio.
"""


def speedup_text(result: Comparison) -> str:
    if result.speedup is None:
        return ""
    return f"{result.speedup:.2f} " + next(letter for name, letter in PEERS.items() if result.peer.startswith(name))


def cells(result: Comparison | None) -> list[str]:
    if result is None:
        return ["", "", ""]
    rate = f"{result.share:.0%}" if result.tflops is None else f"{result.tflops:.0f}"
    return [f"{result.microseconds:.1f}", rate, speedup_text(result)]


def numbers_by_value(case: str) -> list[str]:
    return [part.zfill(12) if part.isdigit() else part for part in re.split(r"(\d+)", case)]


def table(family: str, cards: list[Card]) -> str:
    members = {case: result for card in cards for case, result in card.cases.items() if result.family == family}
    rate = "TFLOP/s" if any(result.tflops for result in members.values()) else "Of the limit"
    rows = [["Case", *(title for card in cards for title in (f"{card.name} µs", rate, "Speed-up"))]]
    for case in sorted(members, key=numbers_by_value):
        rows.append([f"`{case}`", *(cell for card in cards for cell in cells(card.cases.get(case)))])
    lines = [f"| {' | '.join(row)} |" for row in rows]
    lines.insert(1, "|---|" + "--:|" * 3 * len(cards))
    return "\n".join([f"## {family}", "", *lines, ""])


def page(cards: list[Card]) -> str:
    limits = " and ".join(f"{card.limit:.2f} TB/s on the {card.name}" for card in cards)
    return "\n".join([INTRODUCTION.format(limits=limits), *(table(family, cards) for family in FAMILIES)])
