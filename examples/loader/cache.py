"""A folder of compiled libraries that many processes share, any of which may be killed at any time.

A library appears by one rename, after its bytes are on disk, so whoever finds one may load it without a lock. The
locks only keep ranks from doing the same work, and the system releases them when their holder dies.
"""

import fcntl
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

KEY_DIGITS = 24
#: Only names like these are ever deleted, so the folder may hold other things too.
OWN_NAME = re.compile(
    rf"(?P<stem>(?P<label>[\w.+-]+)@(?P<target>[\w+]+)-[0-9a-f]{{{KEY_DIGITS}}})\.(so|lock|draft-\w+)"
)


class Entry(NamedTuple):
    label: str
    target: str
    path: Path


def user_folder() -> Path:
    if chosen := os.environ.get("FUSEDOPS_CACHE_DIR"):
        return Path(chosen).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "fusedops" / "kernels"


def library_path(folder: Path, label: str, target: str, key: str) -> Path:
    return folder / f"{label}@{target}-{key[:KEY_DIGITS]}.so"


@contextmanager
def turn_at(library: Path) -> Iterator[None]:
    """Waits for others who work on this library, and removes what killed ones have left."""
    lock = library.with_suffix(".lock")
    while True:
        with lock.open("a") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX)
            except OSError:
                # Some cluster file systems have no locks. Each rank then compiles, and another's draft may be live.
                lock.unlink(missing_ok=True)
                break
            if not is_same_file(lock, file.fileno()):  # its last holder has deleted it
                continue
            try:
                for draft in library.parent.glob(f"{library.stem}.draft-*"):
                    shutil.rmtree(draft, ignore_errors=True)
                yield
                return
            finally:
                lock.unlink(missing_ok=True)
    yield


def is_same_file(path: Path, descriptor: int) -> bool:
    try:
        return os.path.samestat(path.stat(), os.fstat(descriptor))
    except FileNotFoundError:
        return False


def provide(library: Path, make: Callable[[Path], None]) -> None:
    """Unless the library exists, `make` writes it to the path that it is given, in a folder that it may litter."""
    if library.exists():
        return
    library.parent.mkdir(parents=True, exist_ok=True)
    with turn_at(library):
        if library.exists():
            return
        with tempfile.TemporaryDirectory(prefix=f"{library.stem}.draft-", dir=library.parent) as folder:
            draft = Path(folder, library.name)
            make(draft)
            with draft.open("rb") as file:
                os.fsync(file.fileno())
            draft.replace(library)


def own_names(folder: Path) -> list[re.Match[str]]:
    paths = sorted(folder.iterdir()) if folder.is_dir() else []
    return [match for path in paths if (match := OWN_NAME.fullmatch(path.name))]


def entries(folder: Path) -> list[Entry]:
    return [Entry(own["label"], own["target"], folder / own[0]) for own in own_names(folder) if own[0].endswith(".so")]


def clear(folder: Path) -> int:
    """Returns how many libraries it deleted. Builds in progress finish first."""
    deleted = 0
    for stem in dict.fromkeys(own["stem"] for own in own_names(folder)):
        library = folder / f"{stem}.so"
        with turn_at(library):
            deleted += library.exists()
            library.unlink(missing_ok=True)
    return deleted
