"""samples_test.py BACKEND [apart]: every block of C++ in the manual compiles.

samples/<page>.hpp declares the variables that a page's blocks leave free, as the members of `page`. A section that
needs others has `in_<its anchor>`. A block becomes a member function of a type derived from one of those. A block
without a semicolon lists the forms of calls, and each form is compiled as a call.

All pages are one translation unit. `apart` also compiles each alone, with only the headers that it gives.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

from manual import Block, blocks_in, pages
from toolchains import HERE, MPI_FLAGS, expect, expect_none, run, syntax_checker

PRELUDES = HERE / "samples"
LANGUAGES = {"cpp", "python", "sh", "cmake"}
# To stay short, samples drop statuses and leave variables unused.
LENIENT = {
    "host": ["-Wno-unused", "-Wno-unused-result"],
    "cuda": ["-diag-suppress=177,550,2809,2810"],
    "hip": ["-Wno-unused", "-Wno-unused-result"],
}
# These cannot stand inside a function.
OUTSIDE = re.compile(r"^#include.*|^struct .*\n(?:.*\n)*?\};", re.MULTILINE)
RUNS_IN_A_KERNEL = re.compile(r"device::|act::\w+\{\}\.")


def is_known(block: Block) -> bool:
    """Formulas and output have no language, but C++ must not pass for those."""
    return block.language in LANGUAGES if block.language else not re.search(r"fo::|\(ctx\b|#include", block.code)


def at(block: Block, offset: int, code: str) -> str:
    """So that the compiler's messages name the page and its line."""
    line = block.line + block.code.count("\n", 0, offset)
    return f'\n#line {line} "{block.page}"\n{code}\n'


def bodies(block: Block) -> Iterator[tuple[str, str]]:
    """The annotation and the statements of each function that the block becomes."""
    code = re.sub(r"//.*", "", block.code)
    if ";" in code:
        code = OUTSIDE.sub(lambda found: "\n" * found[0].count("\n"), block.code)
        yield "", at(block, 0, re.sub(r"= /\*.*?\*/;", "= {};", code))
        return
    for form in re.finditer(r"^\S.*(?:\n +\S.*)*", block.code, re.MULTILINE):
        call = re.sub(r"\b(\w+_options)\)", r"fo::\1{})", re.sub(r"//.*", "", form[0]))
        annotation = "FUSEDOPS_DEVICE" if RUNS_IN_A_KERNEL.search(call) else ""
        yield annotation, "using namespace fusedops;" + at(block, form.start(), call + ";")


def source_of(page: Path, blocks: list[Block]) -> str:
    name = page.stem.lower()
    prelude = PRELUDES / f"{name}.hpp"
    expect(prelude.is_file(), f"{page} has C++, so {prelude} must declare its variables")
    includes: list[str] = []
    parts: list[str] = []
    for block in blocks:
        for found in OUTSIDE.finditer(block.code):
            (includes if found[0].startswith("#") else parts).append(at(block, found.start(), found[0]))
        section = "in_" + block.section.replace("-", "_")
        base = section if re.search(rf"\bstruct {section}\b", prelude.read_text()) else "page"
        for number, (annotation, body) in enumerate(bodies(block)):
            parts.append(f"struct line_{block.line}_{number} : {base} {{ {annotation} void run() {{ {body} }} }};\n")
    return f'{"".join(includes)}#include "{prelude}"\nnamespace samples::{name}_page {{\n{"".join(parts)}}}\n'


def compile_source(backend: str, name: str, text: str) -> None:
    Path(name).write_text(text)
    run(*syntax_checker(backend), *MPI_FLAGS, *LENIENT[backend], name)


def main(backend: str, apart: bool) -> None:
    blocks = [block for page in pages() for block in blocks_in(page)]
    strangers = [block for block in blocks if not is_known(block)]
    expect_none([f"{block.page}:{block.line}: mark this block as one of {sorted(LANGUAGES)}" for block in strangers])
    by_page: dict[Path, list[Block]] = {}
    for block in blocks:
        if block.language == "cpp":
            by_page.setdefault(block.page, []).append(block)
    sources = {page.stem.lower(): source_of(page, found) for page, found in by_page.items()}
    unused = {prelude.stem for prelude in PRELUDES.iterdir()} - {*sources, "common"}
    expect_none([f"samples/{name}.hpp belongs to no page with C++" for name in sorted(unused)])
    compile_source(backend, "samples.cpp", "".join(sources.values()))
    if apart:
        for name, text in sources.items():
            compile_source(backend, f"{name}.cpp", text)


if __name__ == "__main__":
    main(sys.argv[1], apart="apart" in sys.argv[2:])
