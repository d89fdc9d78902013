"""Measures the ceiling, the peers and fusedops on one card, and updates that card's result files."""

import argparse
import contextlib
import multiprocessing
import os
import re
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from pathlib import Path

import torch
import torch._inductor.config

from . import costs
from .case import HAS_LIGER, Case, check
from .cases import CEILING, FAMILIES
from .library import Library, build
from .results import Row, results_file, update
from .timing import kernel_microseconds, microseconds, sustained_microseconds

# What the peers tune while many processes share the GPU must not be kept. No environment variable says so.
torch._inductor.config.autotune_local_cache = False


def warm_up(folder: Path, family: str, name: str) -> None:
    """Fills the peers' compile caches. They still tune themselves later, when nothing else uses the GPU."""
    # Many processes share the memory. A peer that finds none is compiled when it is measured.
    with contextlib.suppress(torch.OutOfMemoryError):
        for call in (
            next(case for case in FAMILIES[family] if case.name == name).make(Library(folder, family)).peers.values()
        ):
            call()
    torch.cuda.synchronize()
    torch.compiler.reset()
    torch.cuda.empty_cache()


def compile_peers(folder: Path, cases: list[tuple[str, Case]]) -> None:
    # The optimizers come late and compile longest.
    jobs = [(family, case.name) for family, case in reversed(cases) if not case.flops]
    if jobs:
        workers = min(len(jobs), os.cpu_count() or 1, max(torch.cuda.mem_get_info()[0] // (10 << 30), 1))
        with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
            list(pool.map(partial(warm_up, folder), *zip(*jobs, strict=True)))


def measure(case: Case, library: Library) -> list[Row]:
    torch.compiler.reset()
    torch.cuda.empty_cache()
    torch.manual_seed(0)
    contest = case.make(library)
    check(contest)
    calls = {"fusedops": contest.ours, **contest.peers}
    if case.flops:
        times = sustained_microseconds(calls)
    else:
        timers = dict.fromkeys(contest.uncaptured, kernel_microseconds)
        times = {name: timers.get(name, microseconds)(call) for name, call in calls.items()}
    rate = f"({case.flops / times['fusedops'] / 1e6:.0f} TFLOP/s)" if case.flops else ""
    print(f"{case.name:52}", "  ".join(f"{name} {time:.1f}" for name, time in times.items()), rate, flush=True)
    return [case.row(name, time) for name, time in times.items()]


def measure_costs(ops: list[str], library: Library) -> list[Row]:
    sources = {"empty": "", **{op: costs.source_of(op) for op in ops}}
    # Before the compilers take the cores.
    host_times = {op: costs.host_microseconds(library, "bare launch" if op == "empty" else op) for op in sources}
    host_texts = {op: "" if time is None else f"{time:.2f}" for op, time in host_times.items()}
    print(
        "host microseconds per call:", ", ".join(f"{op} {text}" for op, text in host_texts.items() if text), flush=True
    )
    rows = []
    # Few at a time, so that no compiler waits for a core.
    with ThreadPoolExecutor(max((os.cpu_count() or 1) // 2, 1)) as pool:
        builds = pool.map(costs.compile_cost, sources.values(), map(costs.target_of, sources))
        for op, (seconds, count) in zip(sources, builds, strict=True):
            print(f"{op:30} compiles in {seconds:5.2f} s, to {count} kernels", flush=True)
            rows.append(
                {"op": op, "compile_seconds": f"{seconds:.2f}", "kernels": str(count), "host_us": host_texts[op]}
            )
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    parser.add_argument("--build", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("filter", nargs="?", default="", type=re.compile, help="a pattern for case names and cost/<op>")
    arguments = parser.parse_args()
    known = [(family, case) for family, members in FAMILIES.items() for case in members]
    cases = [(family, case) for family, case in known if arguments.filter.search(case.name)]
    ops = [op for op in costs.NAMES if arguments.filter.search(f"cost/{op}")]
    if not cases and not ops:
        sys.exit(
            f"nothing matches '{arguments.filter.pattern}'; the cases are:\n" + "\n".join(c.name for _, c in known)
        )
    if cases:
        cases.insert(0, ("ceiling", CEILING))
    build(arguments.build, sorted({family for family, _ in cases}) + (["host_cost"] if ops else []))

    card = torch.cuda.get_device_name()
    print(f"{card}, PyTorch {torch.__version__}{'' if HAS_LIGER else ', without Liger'}; microseconds per call")
    compile_peers(arguments.build, cases[1:])
    failed = []
    for family, case in cases:
        try:
            update(results_file(), measure(case, Library(arguments.build, family)))
        except RuntimeError as error:
            print(f"{case.name} FAILED: {error}", flush=True)
            failed.append(case.name)
    if ops:
        update(results_file("-costs"), measure_costs(ops, Library(arguments.build, "host_cost")))
    if failed:
        sys.exit(f"these cases failed, and keep their earlier rows: {' '.join(failed)}")
