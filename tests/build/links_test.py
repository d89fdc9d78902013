"""Each relative link in the manual leads to a file and a heading that exist, and the README leads to each page."""

import re
from collections.abc import Iterator
from pathlib import Path

from manual import anchors_in, pages, prose_in
from toolchains import ROOT, expect_none


def links_in(page: Path) -> Iterator[tuple[Path, str]]:
    """The file and the anchor of each."""
    for target in re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose_in(page))):
        if not re.match(r"\w+:", target):
            path, _, anchor = target.partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


def problems() -> Iterator[str]:
    for page in pages():
        for target, anchor in links_in(page):
            if not target.exists() or not target.is_relative_to(ROOT):
                yield f"{page} links to {target}, which the project lacks"
            elif anchor and target.suffix == ".md" and anchor not in anchors_in(target):
                yield f"{page} links to #{anchor}, which {target.name} lacks"
    reached = pages()[:1]
    for page in reached:
        reached.extend({target for target, _ in links_in(page)}.intersection(pages()).difference(reached))
    for page in sorted(set(pages()).difference(reached)):
        yield f"no links lead from the README to {page}"


if __name__ == "__main__":
    expect_none(list(problems()))
