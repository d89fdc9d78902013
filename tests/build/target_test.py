"""target_test.py TARGET [heavy]: every op compiles and links for a target, to a few kernels that stay in registers."""

import re
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from kernel_reports import CUDA_REPORT, HIP_REPORT, Kernel, cuda_kernels, hip_kernels, hip_machine_code
from toolchains import compiler, expect_none, op_calls, run, write_source

MOST_KERNELS_PER_CALL = 6

# The skeletons that move whole tensors, except the element-wise and tile kernels for misaligned rows.
STREAMING = re.compile(r"(row|sweep|list)_kernel<|elementwise_kernel<.*, true>$|tile_kernel<map_cells<.*, [12]>$")


def scratch_problems(kernels: list[Kernel]) -> Iterator[str]:
    for kernel in kernels:
        if kernel.scratch or kernel.spills:
            yield f"{kernel.call}: scratch {kernel.scratch}, spills {kernel.spills} in {kernel.name}"


def count_problems(kernels: list[Kernel], sources: list[Path]) -> Iterator[str]:
    counts = Counter(kernel.call for kernel in kernels)
    for source in sources:
        for call in re.findall(r"context<struct (\w+)>", source.read_text()):
            most = 1 if call.endswith("_single") else MOST_KERNELS_PER_CALL
            if not 1 <= counts[call] <= most:
                yield f"{call}: {counts[call]} kernels, but 1 to {most} are allowed"


def only_reduces(kernel: Kernel) -> bool:
    is_first_of_two_reads = "amax_output" in kernel.name and not re.search("(quantizing|matrix)_output<", kernel.name)
    return kernel.call.endswith("_reduces") or is_first_of_two_reads


def moves_only_codes(kernel: Kernel, access: str) -> bool:
    """A pack has as many codes as its wide side has values in 16 bytes, so they fill only a word or two."""
    if access == "load":
        return "dequantized<" in kernel.name
    return "quantizing_output<" in kernel.name and "matrix_output<" not in kernel.name


def access_width(kernel: Kernel, access: str) -> tuple[int, str]:
    """In bytes, and as instructions spell it."""
    if moves_only_codes(kernel, access):
        return 4, "dword|b32|b64|b128"
    # A row of computed values waits as packs of four floats, and so reads four 16-bit values at a time.
    if access == "load" and "source_input<" in kernel.name:
        return 8, "dwordx[24]|b64|b128"
    return 16, "dwordx4|b128"


def access_problems(kernels: list[Kernel], machine_code: dict[str, str]) -> Iterator[str]:
    """No AMD GPU runs the benchmarks, so this is what notices when a pack falls apart into narrow accesses."""
    for kernel in kernels:
        if STREAMING.match(kernel.name):
            for access in ["load"] if only_reduces(kernel) else ["load", "store"]:
                size, widths = access_width(kernel, access)
                # A pointer that is read from a table has no known address space, and takes the flat form.
                if not re.search(rf"(global|flat)_{access}_({widths})", machine_code[kernel.symbol]):
                    yield f"{kernel.call}: no {size}-byte global {access} in {kernel.name}"


def main(target: str, with_heavy: bool) -> None:
    sources = op_calls(with_heavy)
    # One file, because the vendors' headers take longer to read than most ops take to compile.
    source = write_source("all_calls.cpp", [*sources], "int main() {}\n")
    program = Path("all_calls")
    if target.startswith("sm_"):
        # nvcc adds no libcuda, so a link that succeeds does not need it.
        code = f"-gencode=arch={target.replace('sm', 'compute')},code={target}"
        # The host's code and the link are the same for every target, and the heavy build covers them.
        device_only = [] if with_heavy else ["-cubin"]
        kernels = cuda_kernels(run(*compiler("cuda"), code, *device_only, CUDA_REPORT, source, "-o", program))
        problems = []
    else:
        flags = [f"--offload-arch={target}", "-Xarch_device", "-O3", "-Xarch_host", "-O0", HIP_REPORT]
        kernels = hip_kernels(run(*compiler("hip"), *flags, source, "-lamdhip64", "-o", program))
        problems = [*access_problems(kernels, hip_machine_code(program, target))]
    Path("registers.txt").write_text("".join(f"{k.registers:4} {k.call}: {k.name}\n" for k in kernels))
    expect_none([*problems, *scratch_problems(kernels), *count_problems(kernels, sources)])


if __name__ == "__main__":
    main(sys.argv[1], "heavy" in sys.argv)
