"""vendored_copies_test.py BACKEND: two shared libraries with a copy of fusedops each run their own kernels."""

import ctypes
import re
import shutil
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from toolchains import INCLUDE, PROGRAMS, compiler, expect, run

# Without optimization no call is inlined, so the dynamic linker gets every chance to mix the copies up.
SHARED = {"host": ["-O0", "-fPIC", "-shared", "-lboost_context"], "cuda": ["-O0", "-Xcompiler=-fPIC", "-shared"]}
USUAL_TARGET = {"host": "-DFUSEDOPS_HOST_TARGET=sm80", "cuda": "-arch=native"}
OTHER_TARGET = {"host": "-DFUSEDOPS_HOST_TARGET=gfx90a", "cuda": "-arch=compute_75"}
MODES = {"RTLD_GLOBAL": ctypes.RTLD_GLOBAL, "RTLD_LOCAL": ctypes.RTLD_LOCAL}


@dataclass(frozen=True)
class Copy:
    number: int
    library: Path


def build(backend: str, number: int, target: str, minor_version: int) -> Copy:
    include = Path(f"copy{number}")
    shutil.rmtree(include, ignore_errors=True)
    shutil.copytree(INCLUDE, include)
    header = include / "fusedops/core/version.hpp"
    text, changes = re.subn(r"(?<=#define FUSEDOPS_VERSION_MINOR )\d+", str(minor_version), header.read_text())
    expect(changes == 1, f"{header} does not define the minor version")
    header.write_text(text)

    library = Path(f"libcopy{number}.so").resolve()
    flags = [target, f"-DCOPY_NUMBER={number}", *SHARED[backend]]
    run(*compiler(backend, include=include), PROGRAMS / "vendored_copy.cpp", *flags, "-o", library)
    return Copy(number, library)


def load_and_call(copies: tuple[Copy, Copy], mode: int) -> list[int]:
    libraries = [ctypes.CDLL(str(copy.library), mode) for copy in copies]
    return [library.kernel_copy_number() for library in libraries * 2]


def main(backend: str) -> None:
    first = build(backend, 1, USUAL_TARGET[backend], minor_version=1)
    others = {
        "another version": build(backend, 2, USUAL_TARGET[backend], minor_version=2),
        "another target": build(backend, 3, OTHER_TARGET[backend], minor_version=1),
        "the same version and target": build(backend, 4, USUAL_TARGET[backend], minor_version=1),
    }
    for (difference, other), (mode_name, mode) in product(others.items(), MODES.items()):
        for copies in (first, other), (other, first):
            with ProcessPoolExecutor(1) as fresh_process:
                ran = fresh_process.submit(load_and_call, copies, mode).result()
            called = [copy.number for copy in copies * 2]
            expect(ran == called, f"{difference}, {mode_name}: calls to copies {called} ran the kernels of {ran}")


if __name__ == "__main__":
    main(sys.argv[1])
