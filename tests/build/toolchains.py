"""What the build tests share: the compilers that tools/setup.sh exports, and a way to run them."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
INCLUDE = ROOT / "include"
LIBRARY = INCLUDE / "fusedops"
PROGRAMS = HERE / "programs"

CXX = os.environ.get("CXX") or "c++"
NVCC = os.environ.get("CUDACXX") or "nvcc"
HIPCXX = os.environ.get("HIPCXX") or "clang++"
HIPFLAGS = shlex.split(os.environ.get("HIPFLAGS", ""))
MPI_FLAGS = ["-isystem", os.environ.get("MPI_INCLUDE") or ".", "-DOMPI_SKIP_MPICXX"]

WARNINGS = ["-Wall", "-Wextra", "-Werror"]

Argument = str | Path


def expect(condition: object, message: str) -> None:
    if not condition:
        sys.exit(message)


def expect_none(problems: list[str]) -> None:
    expect(not problems, "\n".join(problems))


def attempt(*command: Argument) -> subprocess.CompletedProcess[str]:
    """Runs a command, with its standard error merged into its output."""
    return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False)


def run(*command: Argument) -> str:
    """Returns the output of a command that must succeed."""
    result = attempt(*command)
    expect(result.returncode == 0, f"{shlex.join(map(str, command))}\n{result.stdout}exit status {result.returncode}")
    return result.stdout


def compiler(backend: str, standard: int = 17, include: Path = INCLUDE) -> list[Argument]:
    """The start of a command that compiles .cpp files for a back end, with warnings as errors."""
    starts: dict[str, list[Argument]] = {
        "plain": [CXX, *WARNINGS, "-x", "c++"],
        "host": [CXX, *WARNINGS, "-x", "c++", "-DFUSEDOPS_HOST"],
        "cuda": [NVCC, "--Werror=all-warnings", "-Xcompiler=" + ",".join(WARNINGS), "-x", "cu"],
        "hip": [HIPCXX, *HIPFLAGS, *WARNINGS, "-x", "hip"],
    }
    return [*starts[backend], f"-std=c++{standard}", "-I", include]


def syntax_checker(backend: str, standard: int = 17) -> list[Argument]:
    """Like `compiler`, but stops after the front end. A device pass reads the host's code too, so it is enough."""
    stops = {
        "cuda": ["-arch=sm_90", "-ptx", "-fdevice-syntax-only"],
        "hip": ["--offload-arch=gfx942", "--offload-device-only", "-fsyntax-only"],
    }
    return [*compiler(backend, standard), *stops.get(backend, ["-fsyntax-only"])]


def write_source(name: str, includes: list[Argument], body: str = "") -> Path:
    """Writes a file into the current folder, which CTest makes for each test."""
    source = Path(name)
    source.write_text("".join(f'#include "{header}"\n' for header in includes) + body)
    return source


def op_calls(*left_out: str) -> list[Path]:
    """The files in calls/, but for those under folders of these names."""
    folder = HERE / "calls"
    return sorted(path for path in folder.rglob("*.cpp") if set(path.relative_to(folder).parts).isdisjoint(left_out))
