"""What the tests of the CMake interface share: installing the library, and building a user's project on it."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from toolchains import HERE, LIBRARY, PROGRAMS, ROOT, attempt, expect, run

LANGUAGES = {"host": "CXX", "cuda": "CUDA", "hip": "HIP"}
USUAL_TARGETS = {"host": "", "cuda": "90a", "hip": "gfx942"}
FIRST_CALL = (PROGRAMS / "first_call.cpp").read_text()


@contextmanager
def outside_the_checkout() -> Iterator[Path]:
    """A folder with a space in its name, which a missing pair of quotes would trip over."""
    with TemporaryDirectory(prefix="fusedops test ") as folder:
        yield Path(folder)


def configure_command(source: Path, build: Path, **settings: object) -> list[str | Path]:
    definitions = [f"-D{name}={value}" for name, value in settings.items()]
    return ["cmake", "-Werror=dev", "-S", source, "-B", build, "-G", "Ninja", *definitions]


def expect_refusal(command: list[str | Path], message: str) -> None:
    result = attempt(*command)
    said = " ".join(result.stdout.split())  # CMake wraps its messages
    expect(result.returncode != 0 and message in said, f"expected the error '{message}':\n{result.stdout}")


def for_targets(backend: str, targets: str = "") -> dict[str, str]:
    if backend == "host":
        return {"FUSEDOPS_BACKEND": "host"}
    return {f"CMAKE_{LANGUAGES[backend]}_ARCHITECTURES": targets or USUAL_TARGETS[backend]}


def build_options(*ops: str) -> dict[str, str]:
    return {f"FUSEDOPS_BUILD_{op.upper()}": "ON" for op in ops}


def precompilable_ops() -> list[str]:
    """As CMake lists them to a user."""
    with outside_the_checkout() as folder:
        options = run(*configure_command(ROOT, folder), "-L")
    return [op.lower() for op in re.findall(r"^FUSEDOPS_BUILD_(\w+):", options, re.MULTILINE)]


def precompilable_headers() -> list[Path]:
    return [header for header in sorted(LIBRARY.rglob("*.hpp")) if "<fusedops/precompiled/" in header.read_text()]


def copy_of_sources(folder: Path) -> Path:
    """All that the CMake project needs, as the working tree has it."""
    sources = folder / "sources"
    for name in "cmake", "include":
        shutil.copytree(ROOT / name, sources / name)
    for name in "CMakeLists.txt", "LICENSE":
        shutil.copy(ROOT / name, sources)
    return sources


def install(folder: Path, **settings: object) -> Path:
    """Returns the prefix, after moving it and deleting all that it came from."""
    sources, build = copy_of_sources(folder), folder / "library"
    run(*configure_command(sources, build, **settings))
    run("cmake", "--build", build, "--parallel", "1")
    run("cmake", "--install", build, "--prefix", folder / "installed")
    shutil.rmtree(sources)
    shutil.rmtree(build)
    return (folder / "installed").rename(folder / "moved")


class Consumer:
    """The project in consumer/. A setting stays until a later build changes it."""

    def __init__(self, folder: Path, backend: str, **settings: object) -> None:
        self.source = Path(shutil.copytree(HERE / "consumer", folder / "consumer"))
        self.folder = self.source / "build"
        self.program = self.folder / "program"
        self.settings = {"LANGUAGE": LANGUAGES[backend], **for_targets(backend), **settings}
        shutil.copy(PROGRAMS / "shared_array.hpp", self.source)

    def build(self, code: str = FIRST_CALL, **settings: object) -> None:
        (self.source / "main.cpp").write_text(code)
        self.settings |= settings
        run(*configure_command(self.source, self.folder, **self.settings))
        run("cmake", "--build", self.folder, "--parallel", "1")

    def symbols(self, *flags: str) -> list[str]:
        return run("nm", "--demangle", *flags, self.folder / "CMakeFiles/code.dir/main.cpp.o").splitlines()

    def kernels(self) -> list[str]:
        """Those that the user's own object file holds. Every back end has an entry point of this name for each."""
        return [symbol for symbol in self.symbols("--defined-only") if "run_kernel" in symbol]

    def borrowed_calls(self) -> set[str]:
        """The functions of the library that the user's object file leaves to the linker."""
        found = (re.search(r"fusedops::v\w+::(\w+)<", symbol) for symbol in self.symbols("--undefined-only"))
        return {name[1] for name in found if name}
