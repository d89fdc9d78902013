"""The files in bench/results."""

import csv
import re
from pathlib import Path

import torch

Row = dict[str, str]


def results_file(suffix: str = "") -> Path:
    card = re.sub(r"\W+", "-", torch.cuda.get_device_name().removeprefix("NVIDIA ")).lower()
    return Path(__file__).resolve().parents[1] / "results" / f"{card}{suffix}.csv"


def update(path: Path, rows: list[Row]) -> None:
    """Replaces the rows that share their first column with a new one, and keeps the others."""
    key = next(iter(rows[0]))
    groups: dict[str, list[Row]] = {}
    if path.exists():
        with path.open(newline="") as file:
            for row in csv.DictReader(file):
                groups.setdefault(row[key], []).append(row)
    groups.update({name: [row for row in rows if row[key] == name] for name in dict.fromkeys(r[key] for r in rows)})
    draft = path.with_suffix(".new")
    path.parent.mkdir(exist_ok=True)
    with draft.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0].keys(), lineterminator="\n")
        writer.writeheader()
        writer.writerows(row for group in groups.values() for row in group)
    draft.replace(path)
