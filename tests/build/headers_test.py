"""headers_test.py BACKEND: each header of that back end compiles alone. "plain" is C++ with no back end."""

import re
import sys
from functools import cache
from pathlib import Path

from toolchains import LIBRARY, MPI_FLAGS, compiler, expect, run, syntax_checker, write_source

# Most of a run goes into reading this. Precompiled, it hides nothing from a header that includes it anyway.
BASE = LIBRARY / "arch" / "backend.hpp"


def backends_of(header: Path) -> list[str]:
    path = header.relative_to(LIBRARY).as_posix()
    if path.startswith(("core/", "dist/sharding")):
        return ["plain"]
    if header.name == "nccl.hpp":
        return ["cuda", "hip"]
    return [header.parent.name] if path.startswith(("arch/cuda/", "arch/hip/")) else ["host"]


@cache
def reached_from(header: Path) -> frozenset[Path]:
    """The library's headers that this one includes, directly or not."""
    direct = {(header.parent / name).resolve() for name in re.findall(r'#include "(.*hpp)"', header.read_text())}
    return frozenset(direct.union(*map(reached_from, direct)))


def main(backend: str) -> None:
    headers = [header for header in sorted(LIBRARY.rglob("*.hpp")) if backend in backends_of(header)]
    expect(headers, f"no header belongs to {backend}")
    if backend == "host":
        run(*compiler(backend), "-c", "-x", "c++-header", write_source("base.hpp", [BASE]), "-o", "base.hpp.gch")
    for header in headers:
        start = ["base.hpp"] if backend == "host" and BASE in reached_from(header) else []
        flags = MPI_FLAGS if header.name == "mpi.hpp" else []
        run(*syntax_checker(backend), *flags, write_source("alone.cpp", [*start, header, header]))


if __name__ == "__main__":
    main(sys.argv[1])
