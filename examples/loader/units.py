"""Turns a few lines of C++ into a loaded library, by way of the cache."""

import ctypes
import functools
import hashlib
import os
import platform
import shlex
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from . import cache
from .targets import HOST, BuildError, find_compiler, flags_of

HERE = Path(__file__).absolute().parent
#: What was compiled when the package was built.
PREBUILT = HERE / "prebuilt"
INCLUDE_FOLDERS = (HERE / "include", HERE / "glue")
REPORTED_CHARACTERS = 4000


class Unit(NamedTuple):
    #: For people: the op and what tells this form of it from others, joined by dashes.
    label: str
    source: str
    #: Folders of further headers. Like the library's own, their contents are part of the cache's key.
    folders: tuple[Path, ...] = ()


@functools.cache
def digest_of(folder: Path) -> str:
    digest = hashlib.sha256()
    for header in sorted(path for path in folder.rglob("*") if path.suffix in (".hpp", ".h")):
        digest.update(f"{header.relative_to(folder)}\0".encode() + header.read_bytes() + b"\0")
    return digest.hexdigest()


def path_in(folder: Path, unit: Unit, target: str) -> Path:
    """The compiler's version is no part of the key, or a machine without one could not find what another has built."""
    digests = [digest_of(each) for each in (*INCLUDE_FOLDERS, *unit.folders)]
    key = hashlib.sha256(repr((unit.source, digests, flags_of(target), platform.machine())).encode())
    return cache.library_path(folder, unit.label, target, key.hexdigest())


def say(message: str) -> None:
    if os.environ.get("FUSEDOPS_QUIET", "0") in ("", "0"):
        sys.stderr.write(f"fusedops: {message}\n")
        sys.stderr.flush()


def run_compiler(unit: Unit, target: str, library: Path) -> None:
    what = f"{unit.label} for {target}"
    before, after = flags_of(target)
    source = library.with_name("unit.cpp")
    includes = [f"-I{folder}" for folder in (*INCLUDE_FOLDERS, *unit.folders)]
    command = [*find_compiler(target, what), *includes, *before, str(source), "-o", str(library), *after]
    source.write_text(unit.source)
    say(f"compiling {what}, once")
    start = time.monotonic()
    result = subprocess.run(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace", check=False
    )
    if result.returncode != 0:
        lacks_boost = target == HOST and ("boost/context" in result.stdout or "-lboost_context" in result.stdout)
        hint = " Kernels on the CPU need Boost.Context (Debian: libboost-context-dev)." if lacks_boost else ""
        output = result.stdout[:REPORTED_CHARACTERS]
        raise BuildError(f"fusedops: compiling {what} failed.{hint}\n{shlex.join(command)}\n{output}")
    say(f"compiled {what} in {time.monotonic() - start:.1f} s")


def build(unit: Unit, target: str, folder: Path | None = None) -> Path:
    """Finds the library or compiles it: into `folder`, or by default into the user's cache."""
    if folder is None and (prebuilt := path_in(PREBUILT, unit, target)).exists():
        return prebuilt
    library = path_in(folder or cache.user_folder(), unit, target)
    try:
        cache.provide(library, functools.partial(run_compiler, unit, target))
    except OSError as error:
        problem = f"cannot build {unit.label} in {library.parent}: {error}"
        raise BuildError(f"fusedops: {problem}. FUSEDOPS_CACHE_DIR can name another folder.") from error
    return library


@functools.cache
def load(unit: Unit, target: str) -> ctypes.CDLL:
    library = build(unit, target)
    if not library.exists():  # the cache has just been cleared
        library = build(unit, target)
    try:
        return ctypes.CDLL(str(library))
    except OSError as error:
        raise BuildError(f"fusedops: cannot load {error}. Delete {library} to have it compiled again.") from error
