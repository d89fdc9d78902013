"""suites_test.py BACKEND examples|tests: those programs are valid GPU code, on a machine that cannot run them."""

import sys
from pathlib import Path

from toolchains import CXX, MPI_FLAGS, ROOT, expect, run, syntax_checker

TESTS = ROOT / "tests"


def link_doctest_here() -> None:
    """The assembled HIP compiler has system headers of its own, and must see no others but doctest."""
    link = Path("doctest")
    link.unlink(missing_ok=True)  # first, or the compiler would find the link of the last run
    dependencies = run(CXX, "-x", "c++", "-M", "-include", "doctest/doctest.h", "/dev/null").split()
    link.symlink_to(next(Path(path).parent for path in dependencies if path.endswith("/doctest.h")))


def main(backend: str, folder: str) -> None:
    link_doctest_here()
    # core/ has no kernels, so compiling it again would tell nothing new.
    layers = ("arch", "device", "scaling", "ops", "dist")
    suites = [source for layer in layers for source in (TESTS / layer).rglob("*_test.cpp")]
    expect(suites, "there are no suites")
    for source in sorted(suites if folder == "tests" else (ROOT / folder).rglob("*.cpp")):
        needs_nvidia = "cublaslt" in source.name or "nccl" in source.name
        if not source.name.endswith("_host_test.cpp") and (backend == "cuda" or not needs_nvidia):
            run(*syntax_checker(backend), *MPI_FLAGS, "-I", TESTS, "-isystem", ".", source)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2])
