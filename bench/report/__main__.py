"""Writes docs/results.md and docs/speed.svg from bench/results."""

import argparse
import sys
from pathlib import Path

from .chart import chart
from .comparisons import CARDS, read_card
from .tables import page

DOCS = Path(__file__).resolve().parents[2] / "docs"
CHARTED = "H200"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m bench.report", description=__doc__)
    parser.add_argument("--check", action="store_true", help="write nothing, and fail if they are out of date")
    is_check = parser.parse_args().check
    cards = {name: read_card(name) for name in CARDS}
    for name, content in {"results.md": page(list(cards.values())), "speed.svg": chart(cards[CHARTED])}.items():
        if not is_check:
            (DOCS / name).write_text(content, encoding="utf-8")
        elif (DOCS / name).read_text(encoding="utf-8") != content:
            sys.exit(f"docs/{name} is out of date: run {parser.prog}")


if __name__ == "__main__":
    main()
