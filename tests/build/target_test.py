"""target_test.py TARGET [heavy]: every op compiles and links for a target, to a few kernels that stay in registers."""

import re
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from kernel_reports import CUDA_REPORT, HIP_REPORT, Kernel, cuda_kernels, cuda_ptx, hip_kernels, hip_machine_code
from product_checks import DYNAMIC_LDS_PROBE, cuda_product_problems, hip_product_problems
from toolchains import compiler, expect_none, op_calls, run, write_source

MOST_KERNELS_PER_CALL = 6
MOST_KERNELS_BY_ENDING = {"single": 1, "pair": 2, "composite": 9}
PROGRAM = Path("all_calls")

# Folders of calls/. With HIP, `context` takes 16-bit products for any target, and gfx1100 gets empty kernels.
LACKS = {"sm_75": ["matrix", "fp8"], "sm_80": ["fp8"], "gfx90a": ["fp8"], "gfx1100": ["fp8"]}
NATIVE_SUPPORT = """
static_assert(fo::is_supported<fo::op::gemm, bf16> == bool(%d));
static_assert(fo::is_supported<fo::op::gemm, fo::e4m3, fo::row_scaled> == bool(%d));
"""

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
            most = MOST_KERNELS_BY_ENDING.get(call.rpartition("_")[2], MOST_KERNELS_PER_CALL)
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
    # Only one misaligned output can leave through the row's buffer. Two are realigned in registers, by pairs of words.
    if access == "store" and re.match(r"row_kernel<softmax_forward<.*both_outputs<.*, 1>$", kernel.name):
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


def write_calls(sources: list[Path], body: str) -> Path:
    """One file, because the vendors' headers take longer to read than most ops take to compile."""
    return write_source("all_calls.cpp", [*sources], f"{body}int main() {{}}\n")


def build_for_cuda(target: str, sources: list[Path], with_heavy: bool) -> tuple[list[Kernel], list[str]]:
    lacks = LACKS.get(target, [])
    source = write_calls(sources, NATIVE_SUPPORT % ("matrix" not in lacks, "fp8" not in lacks))
    code = f"-gencode=arch={target.replace('sm', 'compute')},code={target}"
    # The host's code and the link are the same for every target, and the heavy build covers them. nvcc adds no
    # libcuda, so a link that succeeds does not need it.
    device_only = [] if with_heavy else ["-cubin"]
    report = run(*compiler("cuda"), code, *device_only, "--keep", CUDA_REPORT, source, "-o", PROGRAM)
    kernels = cuda_kernels(report)
    if "matrix" in lacks:
        return kernels, []
    return kernels, [*cuda_product_problems(target, kernels, cuda_ptx(source.with_suffix(".ptx")), report)]


def build_for_hip(target: str, sources: list[Path]) -> tuple[list[Kernel], list[str]]:
    source = write_calls(sources, DYNAMIC_LDS_PROBE % target)
    flags = [f"--offload-arch={target}", f"-DFP8_TARGET={target}", "-Xarch_device", "-O3", "-Xarch_host", "-O0"]
    report = run(*compiler("hip"), *flags, HIP_REPORT, source, "-lamdhip64", "-o", PROGRAM)
    kernels = hip_kernels(report)
    code = hip_machine_code(PROGRAM, target)
    return kernels, [*access_problems(kernels, code), *hip_product_problems(target, kernels, code, report)]


def main(target: str, with_heavy: bool) -> None:
    sources = op_calls(*LACKS.get(target, []), *([] if with_heavy else ["heavy"]))
    if target.startswith("sm_"):
        kernels, problems = build_for_cuda(target, sources, with_heavy)
    else:
        kernels, problems = build_for_hip(target, sources)
    Path("registers.txt").write_text("".join(f"{k.registers:4} {k.call}: {k.name}\n" for k in kernels))
    expect_none([*problems, *scratch_problems(kernels), *count_problems(kernels, sources)])


if __name__ == "__main__":
    main(sys.argv[1], "heavy" in sys.argv)
