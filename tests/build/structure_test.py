"""The rules on the library's text: its layers, where vendors may appear, and the names of macros."""

import re
from collections.abc import Iterator
from pathlib import Path

from toolchains import LIBRARY, expect_none

LAYERS = ["core", "arch", "device", "scaling", "ops", "dist"]

# Outside arch/ there may be no reserved name but these, which every compiler knows.
PORTABLE_NAME = re.compile(r"__(VA_ARGS__|attribute__|restrict__|builtin_(?!amdgcn)\w+)")
# They pick the back end and the annotations, which views need before any vendor header is read.
COMPILER_NAMES_IN_CONFIG = {"__HIP__", "__CUDACC__", "__NVCC__", "__GNUC__", "__clang__"}
VENDOR_NAME = re.compile(
    r"\b(__\w+|asm|(cuda|hip|atomic)[A-Z]\w+|(cub|rocprim|thrust|boost)(?=::)|(thread|block)Idx|(block|grid)Dim|warpSize)\b"
)
STANDARD_HEADER = re.compile(r"[a-z_]+")


def layer_of(header: Path) -> str:
    return header.relative_to(LIBRARY).parts[0]


def include_problems(header: Path, code: str) -> Iterator[str]:
    for name in re.findall(r"#\s*include <(.*)>", code):
        if name == f"fusedops/precompiled/{header.name}":  # CMake writes it, into another folder
            continue
        if name.startswith("fusedops"):
            yield f"includes <{name}> without a relative path"
        elif layer_of(header) != "arch" and not STANDARD_HEADER.fullmatch(name):
            yield f"includes <{name}> outside arch/"
    for name in re.findall(r'#\s*include "(\S*)"', code):
        included = (header.parent / name).resolve()
        if not included.is_file() or not included.is_relative_to(LIBRARY):
            yield f'includes "{name}", which is no relative path to a header of the library'
        elif LAYERS.index(layer_of(included)) > LAYERS.index(layer_of(header)):
            yield f'includes "{name}" from a later layer'


def vendor_problems(header: Path, code: str) -> Iterator[str]:
    if layer_of(header) == "arch":
        return
    allowed = COMPILER_NAMES_IN_CONFIG if header == LIBRARY / "core/config.hpp" else set()
    for name in sorted({found[0] for found in VENDOR_NAME.finditer(code)} - allowed):
        if not PORTABLE_NAME.fullmatch(name):
            yield f"uses {name} outside arch/"


def macro_problems(code: str) -> Iterator[str]:
    for name in re.findall(r"#\s*(?:define|undef)\s+(\w+)", code):
        if not name.startswith("FUSEDOPS_"):
            yield f"defines {name}, which lacks the prefix FUSEDOPS_"


def problems(header: Path) -> list[str]:
    if layer_of(header) not in LAYERS:
        return ["is in no layer"]
    code = re.sub(r"//[^\n]*|/\*.*?\*/", "", header.read_text(), flags=re.DOTALL)
    return [*include_problems(header, code), *vendor_problems(header, code), *macro_problems(code)]


def main() -> None:
    headers = sorted(path for path in LIBRARY.rglob("*") if path.is_file())
    expect_none([f"{header.relative_to(LIBRARY)} {problem}" for header in headers for problem in problems(header)])


if __name__ == "__main__":
    main()
