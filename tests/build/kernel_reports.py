"""Reads what the vendors' compilers and disassembler say about our kernels."""

import re
from dataclasses import dataclass
from pathlib import Path

from toolchains import HIPCXX, run

CUDA_REPORT = "--resource-usage"
HIP_REPORT = "-Rpass-analysis=kernel-resource-usage"


@dataclass(frozen=True)
class Kernel:
    symbol: str
    call: str  # the name of its context in calls/
    name: str
    registers: int
    scratch: int  # bytes per thread
    spills: int  # bytes for CUDA, registers for HIP


def number(pattern: str, text: str) -> int:
    found = re.search(pattern, text)
    if found is None:
        raise ValueError(f"the compiler's report has no '{pattern}':\n{text}")
    return int(found[1])


def sections(heading: str, text: str) -> dict[str, str]:
    """Splits `text` at each heading, whose group is a symbol. The probe and the vendors' kernels are left out."""
    parts = re.split(heading, text)
    return {symbol: body for symbol, body in zip(parts[1::2], parts[2::2], strict=True) if "run_kernel" in symbol}


def parse_kernels(report: str, heading: str, registers: str, scratch: str, spills: str) -> list[Kernel]:
    bodies = sections(heading, report)
    names = run("c++filt", *bodies).splitlines() if bodies else []
    kernels = []
    for (symbol, body), name in zip(bodies.items(), names, strict=True):
        found = re.search(r"run_kernel<named<(\w+)>, (.*?) ?>\(", re.sub(r"fusedops::\w+::(detail::)?", "", name))
        if found is None:
            raise ValueError(f"cannot tell which call compiled {name}")
        usage = (number(pattern, body) for pattern in (registers, scratch, spills))
        kernels.append(Kernel(symbol, found[1], found[2], *usage))
    return kernels


def cuda_kernels(report: str) -> list[Kernel]:
    heading = r"Compiling entry function '(\w+)'"
    return parse_kernels(report, heading, r"Used (\d+) registers", r"(\d+) bytes stack", r"(\d+) bytes spill stores")


def hip_kernels(report: str) -> list[Kernel]:
    # Scalar registers spill into lanes of vector registers, not into memory, so they do not count.
    heading = r"Function Name: (\w+)"
    return parse_kernels(report, heading, r" VGPRs: (\d+)", r"ScratchSize \S+ (\d+)", r"VGPRs Spill: (\d+)")


def hip_machine_code(program: Path, target: str) -> dict[str, str]:
    """The disassembly of each of our kernels in a linked program, by symbol."""
    tools = Path(HIPCXX).parent
    run(tools / "llvm-objcopy", "--dump-section=.hip_fatbin=bundle", program)
    bundle_target = f"--targets=hipv4-amdgcn-amd-amdhsa--{target}"
    run(tools / "clang-offload-bundler", "--unbundle", "--type=o", bundle_target, "--input=bundle", "--output=code")
    return sections(r"\n[0-9a-f]+ <(\w+)>:", run(tools / "llvm-objdump", "--disassemble", "code"))
