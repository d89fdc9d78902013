"""Reads the README and the pages under docs/."""

import re
from dataclasses import dataclass
from pathlib import Path

from toolchains import ROOT, expect

FENCED = re.compile(r"^ *```(.*)\n((?:.*\n)*?) *```$", re.MULTILINE)
HEADING = re.compile(r"^#+ (.*)", re.MULTILINE)


@dataclass(frozen=True)
class Block:
    page: Path
    line: int  # of its first line of code
    section: str  # the anchor of the heading above it
    language: str
    code: str


def pages() -> list[Path]:
    return [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def prose_in(page: Path) -> str:
    """The page with its blocks of code blanked, so that all else keeps its place."""
    prose = FENCED.sub(lambda block: re.sub(r".", " ", block[0]), page.read_text())
    expect("```" not in prose and "~~~" not in prose, f"{page} has a fence that is not three backticks on a line")
    return prose


def anchor_of(heading: str) -> str:
    """As GitHub makes it."""
    return re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")


def anchors_in(page: Path) -> set[str]:
    plain = [anchor_of(heading) for heading in HEADING.findall(prose_in(page))]
    return {*plain, *(f"{anchor}-{repeat}" for anchor in plain for repeat in range(1, plain.count(anchor)))}


def blocks_in(page: Path) -> list[Block]:
    text, prose = page.read_text(), prose_in(page)
    return [
        Block(
            page,
            line=text.count("\n", 0, block.start(2)) + 1,
            section=anchor_of(HEADING.findall(prose[: block.start()])[-1]),
            language=block[1],
            code=block[2],
        )
        for block in FENCED.finditer(text)
    ]


def code_in(page: Path) -> str:
    """The page's blocks and spans of code."""
    return "\n".join([*(block.code for block in blocks_in(page)), *re.findall(r"`([^`]+)`", prose_in(page))])
