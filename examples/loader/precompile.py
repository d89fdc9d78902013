"""Compiles chosen ops for named targets, which needs no GPU and no framework."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from .ops.checks import FLOATS, Checks
from .ops.scaling import MODES
from .recipes import Choice, Recipe
from .targets import PLAIN, canonical, installed_gpus
from .units import Unit, build

PREFIX = "FUSEDOPS_BUILD_"


class Catalogue(NamedTuple):
    """What one package can precompile."""

    recipes: Mapping[str, Recipe]
    index_dtype: str
    #: Plain C++ that all of its ops need.
    support: Callable[[], Iterable[Unit]] = tuple
    #: The Python packages that have headers for `support`.
    support_needs: Sequence[str] = ()


class Request(NamedTuple):
    ops: Sequence[str]
    #: By default, the NVIDIA GPUs of this machine.
    targets: Sequence[str] = ()
    #: By default, bfloat16.
    dtypes: Sequence[str] = ()
    scalings: Sequence[str] = ()


def request_in_environment() -> Request:
    def words(variable: str) -> list[str]:
        return os.environ.get(variable, "").replace(",", " ").replace(";", " ").split()

    switches = {name: value for name, value in os.environ.items() if name.startswith(PREFIX)}
    for name, value in switches.items():
        Checks("build").require(value in ("", "0", "1"), f"{name} is {value!r}, it must be 0 or 1")
    ops = sorted(name.removeprefix(PREFIX).lower() for name, value in switches.items() if value == "1")
    return Request(ops, words("FUSEDOPS_TARGETS"), words("FUSEDOPS_DTYPES"), words("FUSEDOPS_SCALINGS"))


def jobs_of(catalogue: Catalogue, request: Request) -> list[tuple[Unit, str]]:
    """Raises for any bad name, before anything is compiled."""
    check = Checks("build")
    targets = [canonical(target) for target in request.targets] or installed_gpus()
    check.require(targets, "this machine has no NVIDIA GPU, so name the targets, such as sm_90a, gfx942 or host")
    check.require(PLAIN not in targets, f"{PLAIN} runs no kernels; the CPU's target is host")
    dtypes = request.dtypes or ["bfloat16"]
    for dtype in dtypes:
        check.choice("a dtype", dtype, FLOATS)
    for scaling in request.scalings:
        check.choice("a scaling mode", scaling, MODES)
    choices = [Choice(t, d, tuple(request.scalings), catalogue.index_dtype) for t in targets for d in dtypes]
    jobs = []
    for name in request.ops:
        recipe = check.choice("an op", name, catalogue.recipes)
        own = [(unit, choice.target) for choice in choices for unit in recipe(choice)]
        check.require(own, f"{name} has no form in {', '.join(dtypes)}")
        jobs += own
    return list(dict.fromkeys([*jobs, *((unit, PLAIN) for unit in catalogue.support())]))


def precompile(catalogue: Catalogue, request: Request, folder: Path | None = None) -> list[Path]:
    """Into `folder`, or by default the user's cache. MAX_JOBS limits the compilers that run at once."""
    jobs = jobs_of(catalogue, request)
    with ThreadPoolExecutor(int(os.environ.get("MAX_JOBS") or len(os.sched_getaffinity(0)))) as pool:
        return list(pool.map(lambda job: build(job[0], job[1], folder), jobs))
