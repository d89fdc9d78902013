"""headers_test.py BACKEND [shared]: each header of that back end compiles alone. "plain" is C++ with no back end.

The headers that all back ends share count as the host's. `shared` takes those instead, for a GPU back end.
"""

import re
import sys
from functools import cache
from pathlib import Path

from toolchains import LIBRARY, MPI_FLAGS, attempt, compiler, expect, expect_none, run, syntax_checker, write_source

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


def is_shared(header: Path) -> bool:
    return backends_of(header) in (["plain"], ["host"]) and header.parent != LIBRARY / "arch" / "host"


def precompile_base(backend: str) -> list[str]:
    """Returns the flags that load it. nvcc has no precompiled headers."""
    base = write_source("base.hpp", [BASE])
    if backend == "host":
        run(*compiler(backend), "-c", "-x", "c++-header", base, "-o", "base.hpp.gch")
        return ["-include", "base.hpp"]
    if backend == "hip":
        run(*syntax_checker(backend), "-Xclang", "-emit-pch", "-Xclang", "-o", "-Xclang", "base.pch", base)
        return ["-Xclang", "-include-pch", "-Xclang", "base.pch"]
    return []


def main(backend: str, shared: bool) -> None:
    everything = sorted(LIBRARY.rglob("*.hpp"))
    headers = [header for header in everything if (is_shared(header) if shared else backend in backends_of(header))]
    expect(headers, f"no header belongs to {backend}")
    with_base = precompile_base(backend)
    problems = []
    for header in headers:
        start = with_base if BASE in reached_from(header) else []
        flags = MPI_FLAGS if header.name == "mpi.hpp" else []
        result = attempt(*syntax_checker(backend), *start, *flags, write_source("alone.cpp", [header, header]))
        if result.returncode != 0:
            problems.append(f"{header} does not compile alone:\n{result.stdout}")
    expect_none(problems)


if __name__ == "__main__":
    main(sys.argv[1], shared="shared" in sys.argv[2:])
