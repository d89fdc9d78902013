"""Reads what the vendors' compilers and disassembler say about our kernels."""

import re
from dataclasses import dataclass
from pathlib import Path

from toolchains import HIPCXX, run

CUDA_REPORT = "--resource-usage"
HIP_REPORT = "-Rpass-analysis=kernel-resource-usage"

CALL_AND_KERNEL = r"run_kernel\w*<named<(\w+), [\w:]+(?:<\d+> )?>, (.*?) ?>\("


@dataclass(frozen=True)
class Kernel:
    symbol: str
    call: str  # the name of its context in calls/
    name: str
    registers: int
    scratch: int  # bytes per thread
    spills: int  # bytes for CUDA, registers for HIP
    shared: int  # static bytes


def number(pattern: str, text: str) -> int:
    found = re.search(pattern, text)
    if found is None:
        raise ValueError(f"the compiler's report has no '{pattern}':\n{text}")
    return int(found[1] or 0)


def sections(heading: str, text: str) -> dict[str, str]:
    """Splits `text` at each heading, whose group is a symbol. The probe and the vendors' kernels are left out."""
    parts = re.split(heading, text)
    return {symbol: body for symbol, body in zip(parts[1::2], parts[2::2], strict=True) if "run_kernel" in symbol}


def parse_kernels(report: str, heading: str, *resources: str) -> list[Kernel]:
    """`resources` has a pattern for each number of a `Kernel`."""
    bodies = sections(heading, report)
    names = run("c++filt", *bodies).splitlines() if bodies else []
    kernels = []
    for (symbol, body), name in zip(bodies.items(), names, strict=True):
        found = re.search(CALL_AND_KERNEL, re.sub(r"fusedops::\w+::(detail::)?", "", name))
        if found is None:
            raise ValueError(f"cannot tell which call compiled {name}")
        usage = (number(pattern, body) for pattern in resources)
        kernels.append(Kernel(symbol, found[1], found[2], *usage))
    return kernels


def cuda_kernels(report: str) -> list[Kernel]:
    heading = r"Compiling entry function '(\w+)'"
    resources = (r"Used (\d+) registers", r"(\d+) bytes stack", r"(\d+) bytes spill stores", r"(\d+) bytes smem|$")
    return parse_kernels(report, heading, *resources)


def cuda_ptx(kept: Path) -> dict[str, str]:
    """The text of each of our kernels, by symbol."""
    return sections(r"\.entry (\w+)\(", kept.read_text())


def hip_kernels(report: str) -> list[Kernel]:
    # Scalar registers spill into lanes of vector registers, not into memory, so they do not count.
    heading = r"Function Name: (\w+)"
    resources = (r" VGPRs: (\d+)", r"ScratchSize \S+ (\d+)", r"VGPRs Spill: (\d+)", r"LDS Size \S+ (\d+)")
    return parse_kernels(report, heading, *resources)


def hip_machine_code(program: Path, target: str) -> dict[str, str]:
    """The disassembly of each of our kernels in a linked program, by symbol."""
    tools = Path(HIPCXX).parent
    run(tools / "llvm-objcopy", "--dump-section=.hip_fatbin=bundle", program)
    bundle_target = f"--targets=hipv4-amdgcn-amd-amdhsa--{target}"
    run(tools / "clang-offload-bundler", "--unbundle", "--type=o", bundle_target, "--input=bundle", "--output=code")
    return sections(r"\n[0-9a-f]+ <(\w+)>:", run(tools / "llvm-objdump", "--disassemble", "code"))
