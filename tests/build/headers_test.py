"""headers_test.py BACKEND: each header of that back end compiles alone. "plain" is C++ with no back end."""

import sys
from pathlib import Path

from toolchains import LIBRARY, expect, run, syntax_checker, write_source


def backend_of(header: Path) -> str:
    folders = header.relative_to(LIBRARY).parts[:-1]
    if folders[0] == "core":
        return "plain"
    return folders[1] if folders[:2] in (("arch", "cuda"), ("arch", "hip")) else "host"


def main(backend: str) -> None:
    headers = [header for header in sorted(LIBRARY.rglob("*.hpp")) if backend_of(header) == backend]
    expect(headers, f"no header belongs to {backend}")
    for header in headers:
        run(*syntax_checker(backend), write_source("alone.cpp", [header, header]))


if __name__ == "__main__":
    main(sys.argv[1])
