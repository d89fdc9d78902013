"""One card's cases as an SVG: a row for each family, and a dot for each case."""

import math
from collections.abc import Iterator

from .comparisons import FAMILIES, Card, Comparison

WIDTH, TOP, ROW = 900, 84, 24
SPEEDUP_LEFT, SPEEDUP_WIDTH = 222, 350
SHARE_LEFT, SHARE_WIDTH = 610, 250
SPEEDUP_TICKS = (0.5, 1, 2, 4, 8, 16, 32)
SHARE_TICKS = (0, 0.25, 0.5, 0.75, 1)
#: Runs differ by about this much.
NOISE = 0.03
FASTER, LEVEL, SLOWER, PEER, INK = "#0969da", "#6e7781", "#cf222e", "#bf8700", "#1f2328"


def speedup_x(speedup: float) -> float:
    """The ends of the axis stand for all beyond them."""
    least, most = 0.4, SPEEDUP_TICKS[-1]
    return SPEEDUP_LEFT + SPEEDUP_WIDTH * math.log(min(max(speedup, least), most) / least) / math.log(most / least)


def share_x(share: float) -> float:
    return SHARE_LEFT + SHARE_WIDTH * share


def text(x: float, y: float, words: str, anchor: str = "middle", style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}"{style}>{words}</text>'


def dot(x: float, y: float, colour: str) -> str:
    return f'<circle cx="{x:.1f}" cy="{y:.0f}" r="3.5" fill="{colour}" fill-opacity=".65"/>'


def tick(x: float, label: str, is_mark: bool) -> Iterator[str]:
    yield f'<path d="M{x:.1f} {TOP}v{ROW * len(FAMILIES)}" stroke="{INK if is_mark else "#d0d7de"}"/>'
    yield text(x, TOP - 6, label)


def heading(card: Card) -> Iterator[str]:
    bold = ' font-weight="bold"'
    yield text(12, 24, f"{len(card.cases)} cases on an {card.name}", "start", bold)
    yield text(SPEEDUP_LEFT + SPEEDUP_WIDTH / 2, 24, "Speed-up over the fastest peer", style=bold)
    yield text(SHARE_LEFT + SHARE_WIDTH / 2, 24, f"Share of the memory limit, {card.limit:.2f} TB/s", style=bold)
    for x, colour, words in (
        (SPEEDUP_LEFT + 60, SLOWER, "slower"),
        (SPEEDUP_LEFT + 135, LEVEL, f"within {NOISE:.0%}"),
        (SPEEDUP_LEFT + 232, FASTER, "faster"),
        (SHARE_LEFT + 35, FASTER, "fusedops"),
        (SHARE_LEFT + 128, PEER, "fastest peer"),
    ):
        yield dot(x, 44, colour)
        yield text(x + 8, 48, words, "start")


def family_row(family: str, results: list[Comparison], y: float) -> Iterator[str]:
    yield text(SPEEDUP_LEFT - 10, y + 4, family, "end")
    for result in results:
        if result.speedup is None:
            continue
        colour = LEVEL if abs(result.speedup - 1) <= NOISE else FASTER if result.speedup > 1 else SLOWER
        yield dot(speedup_x(result.speedup), y, colour)
        if result.tflops is None:
            yield dot(share_x(result.share), y - 4, FASTER)
            yield dot(share_x(result.share / result.speedup), y + 4, PEER)
    if rates := [result.tflops for result in results if result.tflops is not None]:
        yield f'<rect x="{SHARE_LEFT - 2}" y="{y - ROW / 2:.0f}" width="{SHARE_WIDTH + 4}" height="{ROW}" fill="#fff"/>'
        yield text(SHARE_LEFT + SHARE_WIDTH / 2, y + 4, f"{min(rates):.0f} to {max(rates):.0f} TFLOP/s")


def chart(card: Card) -> str:
    height = TOP + ROW * len(FAMILIES) + 12
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" font-family="sans-serif"'
        f' font-size="12" fill="{INK}">',
        f'<rect width="{WIDTH}" height="{height}" fill="#fff"/>',
        *heading(card),
    ]
    for top in range(TOP + ROW, height - ROW, ROW):
        parts.append(f'<path d="M12 {top}H{WIDTH - 12}" stroke="#eaeef2"/>')
    for speedup in SPEEDUP_TICKS:
        parts += tick(speedup_x(speedup), f"{speedup:g}x", speedup == 1)
    for share in SHARE_TICKS:
        parts += tick(share_x(share), f"{share:.0%}", share == 1)
    for place, family in enumerate(FAMILIES):
        results = [result for result in card.cases.values() if result.family == family]
        parts += family_row(family, results, TOP + ROW * (place + 0.5))
    return "\n".join([*parts, "</svg>", ""])
