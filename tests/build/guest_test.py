"""guest_test.py BACKEND: every op compiles without a warning under the flags and headers that a framework brings."""

import sys

from toolchains import op_calls, run, syntax_checker, write_source

# PyTorch's extension builds remove the operators and conversions of the vendors' 16-bit types.
PYTORCH_MACROS = {
    "cuda": [
        "-D__CUDA_NO_HALF_OPERATORS__",
        "-D__CUDA_NO_HALF_CONVERSIONS__",
        "-D__CUDA_NO_HALF2_OPERATORS__",
        "-D__CUDA_NO_BFLOAT16_OPERATORS__",
        "-D__CUDA_NO_BFLOAT16_CONVERSIONS__",
        "-D__CUDA_NO_BFLOAT162_OPERATORS__",
    ],
    "hip": ["-D__HIP_NO_HALF_OPERATORS__", "-D__HIP_NO_HALF_CONVERSIONS__"],
}
FAST_MATH = {"cuda": ["--use_fast_math"], "hip": []}
VENDOR_HEADERS = {"cuda": ["cuda_fp16.h", "cuda_bf16.h"], "hip": ["hip/hip_fp16.h", "hip/hip_bf16.h"]}
VENDOR_BF16 = {"cuda": "__nv_bfloat16", "hip": "__hip_bfloat16"}

CALL_ON_VENDOR_TYPES = """
fusedops::status call(const fusedops::context& ctx, const %s* x, const __half* w, __half* y) {
  return fusedops::rms_norm(ctx, fusedops::matrix(x, 1, 8), fusedops::vector(w, 8), fusedops::matrix(y, 1, 8));
}
"""


def main(backend: str) -> None:
    if backend == "host":
        run(*syntax_checker(backend, 20), write_source("all_calls.cpp", [*op_calls()]))
        return
    flags = [*PYTORCH_MACROS[backend], *FAST_MATH[backend]]
    vendor = VENDOR_HEADERS[backend]
    call = CALL_ON_VENDOR_TYPES % VENDOR_BF16[backend]
    run(*syntax_checker(backend, 20), *flags, write_source("vendor_first.cpp", [*vendor, *op_calls()], call))
    run(*syntax_checker(backend, 17), *flags, write_source("vendor_last.cpp", [*op_calls(), *vendor], call))


if __name__ == "__main__":
    main(sys.argv[1])
