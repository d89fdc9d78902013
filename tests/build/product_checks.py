"""What the matrix products' code must hold. No AMD GPU runs them, and a GPU test passes on a slower main loop too."""

import re
from collections.abc import Iterator

from kernel_reports import Kernel, number

# From AMD's instruction set manuals, and so a check on the library's traits too.
LDS_BYTES = {"gfx90a": 64 * 1024, "gfx942": 64 * 1024, "gfx950": 160 * 1024}

# Launches ask for their LDS, so no report has it. This puts the most that a product asks for into a kernel's name.
# Attention's kernels assert that they fit the native traits.
DYNAMIC_LDS_PROBE = """
template <int Bytes> __global__ void dynamic_lds() {}
template __global__ void dynamic_lds<std::max({fo::detail::portable_shared_bytes<fo::arch::native>,
                                               fo::detail::portable_shared_bytes<fo::arch::%s>,
                                               fo::arch::native::shared_bytes})>();
"""

MAIN_LOOPS = {
    "portable": r"(portable_product|attention_(forward|backward|bias_gradient))_kernel<",
    "hopper": r"hopper_(product|attention)_kernel<",
}


def products(kernels: list[Kernel], loop: str) -> list[Kernel]:
    return [kernel for kernel in kernels if re.match(MAIN_LOOPS[loop], kernel.name)]


def factor_types(kernel: Kernel) -> list[str]:
    if "attention_" in kernel.name:
        return 2 * re.findall(r"\bb?f16\b", kernel.name)[:1]
    return re.findall(r"factor<(\w+?)(?:_fnuz)?,", kernel.name)[:2]


def mfma_instruction(target: str, a: str, b: str) -> str:
    if a.startswith("e"):
        names = {"e4m3": "fp8", "e5m2": "bf8"}
        return f"v_mfma_f32_16x16x32_{names[a]}_{names[b]}"
    if target == "gfx90a":
        return "v_mfma_f32_16x16x16" + {"f16": "f16", "bf16": "bf16_1k"}[a]
    return f"v_mfma_f32_16x16x{32 if target == 'gfx950' else 16}_{a}"


def hip_product_problems(
    target: str, kernels: list[Kernel], machine_code: dict[str, str], report: str
) -> Iterator[str]:
    found = products(kernels, "portable")
    if not found:
        yield "no kernel is a product"
    for kernel in found:
        used = set(re.findall(r"v_mfma\w+", machine_code[kernel.symbol]))
        wanted = {mfma_instruction(target, *factor_types(kernel))} if target in LDS_BYTES else set()
        if used != wanted:
            yield f"{kernel.call}: the matrix instructions are {sorted(used)}, not {sorted(wanted)}"
        if target in LDS_BYTES:
            lds = kernel.shared + number(r"dynamic_ldsILi(\d+)E", report)
            if lds > LDS_BYTES[target]:
                yield f"{kernel.call}: {lds} bytes of LDS, and {target} has {LDS_BYTES[target]}"


def missing_instructions(kernel: Kernel, ptx: dict[str, str], patterns: list[str]) -> Iterator[str]:
    for pattern in patterns:
        if not re.search(pattern, ptx[kernel.symbol]):
            yield f"{kernel.call}: no {pattern} in {kernel.name}"


def cuda_product_problems(target: str, kernels: list[Kernel], ptx: dict[str, str], report: str) -> Iterator[str]:
    portable = products(kernels, "portable")
    if not portable:
        yield "no kernel is a product"
    for kernel in portable:
        yield from missing_instructions(kernel, ptx, [r"mma\.sync\S*\.f32\.{}\.{}".format(*factor_types(kernel))])
    if target != "sm_90a":
        return
    hopper = products(kernels, "hopper")
    for call in {kernel.call for kernel in portable} - {kernel.call for kernel in hopper}:
        yield f"{call}: no kernel has the Hopper loop"
    for kernel in hopper:
        product = r"wgmma\.mma_async\S*\.f32\.{}\.{}".format(*factor_types(kernel))
        yield from missing_instructions(kernel, ptx, [product, r"cp\.async\.bulk\.tensor", "setmaxnreg"])
    # ptxas says only this when it serializes wgmma or ignores setmaxnreg.
    yield from re.findall(r".*(?:Potential Performance Loss|serialized|setmaxnreg).*", report)
