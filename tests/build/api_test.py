"""api_test.py BACKEND [apart]: the user's code in tests/api compiles. On the host back end its checks also run.

The files are one translation unit, which reads each header once. `apart` also compiles each with only its own includes.
"""

import sys

from toolchains import MPI_FLAGS, ROOT, compiler, expect, run, syntax_checker, write_source

API = ROOT / "tests" / "api"
WITHOUT_BACKEND = [API / "views.cpp", API / "sharding.cpp"]


def main(backend: str, apart: bool) -> None:
    sources = sorted(API.glob("*.cpp"))
    expect(sources, f"{API} has no sources")
    together = write_source("api.cpp", [*sources])
    if backend == "host":
        # The calls are in inline functions that nothing uses, so no code is made for them.
        run(*compiler(backend), *MPI_FLAGS, together, "-o", "api")
        run("./api")
        run(*syntax_checker("plain"), write_source("plain.cpp", [*WITHOUT_BACKEND]))
    else:
        run(*syntax_checker(backend), *MPI_FLAGS, together)
    if apart:
        for source in sources:
            run(*syntax_checker(backend, 20), *MPI_FLAGS, source)


if __name__ == "__main__":
    main(sys.argv[1], apart="apart" in sys.argv[2:])
