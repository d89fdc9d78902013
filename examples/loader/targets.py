"""What a target's name stands for: a compiler and its flags."""

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

HOST = "host"
#: No back end at all, for code that has no kernels.
PLAIN = "c++"

AMD_TRAITS = ("gfx90a", "gfx942", "gfx950", "gfx1100")
SHARED_LIBRARY = ("-fPIC", "-fvisibility=hidden")


class BuildError(RuntimeError):
    """A compiler is missing or has failed, or its result cannot be stored or loaded."""


class Compiler(NamedTuple):
    program: str
    #: Names the program, and overrides the search for it.
    variable: str
    flags_variable: str
    #: Where else it may be, as a variable that names the installation and that variable's default.
    homes: tuple[tuple[str, str], ...]
    remedy: str


CXX = Compiler("c++", "CXX", "FUSEDOPS_HOST_FLAGS", (), "a C++17 compiler")
NVCC = Compiler("nvcc", "CUDACXX", "FUSEDOPS_CUDA_FLAGS", (("CUDA_HOME", "/usr/local/cuda"),), "the CUDA toolkit")
HIPCC = Compiler("hipcc", "HIPCXX", "FUSEDOPS_HIP_FLAGS", (("ROCM_PATH", "/opt/rocm"),), "ROCm")


def canonical(target: str) -> str:
    """Hopper's fast products and attention need sm_90a, so that is what sm_90 means here."""
    if target not in (HOST, PLAIN) and not re.fullmatch(r"sm_\d{2,3}[af]?|gfx[0-9a-f]{3,4}", target):
        raise ValueError(f"fusedops: {target!r} is no target; names look like sm_80, sm_90a, gfx942 or host")
    return "sm_90a" if target == "sm_90" else target


def cuda_target(major: int, minor: int) -> str:
    return canonical(f"sm_{major}{minor}")


def native_e4m3(target: str) -> str:
    """The form of FP8 that the target's matrix instructions take."""
    return "e4m3_fnuz" if target == "gfx942" else "e4m3"


def installed_gpus() -> list[str]:
    """Asks the NVIDIA driver, since no framework is at hand while a package is being built."""
    if shutil.which("nvidia-smi") is None:
        return []
    query = ["nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader"]
    listing = subprocess.run(query, capture_output=True, text=True, check=False).stdout
    return sorted({cuda_target(int(a), int(b)) for a, b in re.findall(r"^(\d+)\.(\d)$", listing, re.MULTILINE)})


def compiler_of(target: str) -> Compiler:
    return NVCC if target.startswith("sm_") else HIPCC if target.startswith("gfx") else CXX


def flags_of(target: str) -> tuple[list[str], list[str]]:
    """Those before the source, and those after it. They hold no path of ours, so a cache is good on other machines."""
    common = ["-std=c++17", "-shared"]
    own = shlex.split(os.environ.get(compiler_of(target).flags_variable, ""))
    if target.startswith("sm_"):
        code = f"-gencode=arch=compute_{target[3:]},code={target}"
        return [*common, "-O2", "-Xcompiler=" + ",".join(SHARED_LIBRARY), code, *own, "-x", "cu"], []
    if target.startswith("gfx"):
        traits = [f"-DGLUE_ARCH={target}"] if target in AMD_TRAITS else []
        return [*common, "-O3", *SHARED_LIBRARY, f"--offload-arch={target}", *traits, *own, "-x", "hip"], ["-lamdhip64"]
    if target == HOST:
        # The oldest traits that have FP8 products.
        emulated = ["-DFUSEDOPS_HOST", "-DFUSEDOPS_HOST_TARGET=sm89"]
        return [*common, "-O1", *SHARED_LIBRARY, *emulated, *own], ["-lboost_context"]
    return [*common, "-O1", *SHARED_LIBRARY, *own], []


def find_compiler(target: str, purpose: str) -> list[str]:
    """The start of a command. A variable may hold several words, as in CXX="ccache g++"."""
    compiler = compiler_of(target)
    if named := shlex.split(os.environ.get(compiler.variable, "")):
        if shutil.which(named[0]):
            return named
        problem = f"{compiler.variable} names {named[0]}, which is no program"
    else:
        homes = [Path(os.environ.get(variable) or default, "bin") for variable, default in compiler.homes]
        search = os.pathsep.join([os.environ.get("PATH", os.defpath), *map(str, homes)])
        if found := shutil.which(compiler.program, path=search):
            return [found]
        problem = f"{compiler.program} is not on PATH" + "".join(f" or in {home}" for home in homes)
    raise BuildError(
        f"fusedops: cannot compile {purpose}: {problem}. Install {compiler.remedy}, "
        f"set {compiler.variable} to its compiler, or precompile the op on a machine that has one."
    )
