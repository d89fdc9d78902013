"""first_call_test.py BACKEND [run]: the first call builds with the documented command and no other flag."""

import shutil
import sys

from toolchains import CXX, INCLUDE, NVCC, PROGRAMS, expect, run


def main(backend: str, runs: bool) -> None:
    shutil.copy(PROGRAMS / "shared_array.hpp", ".")
    if backend == "cuda":
        run(NVCC, "-I", INCLUDE, shutil.copy(PROGRAMS / "first_call.cpp", "first_call.cu"))
    else:
        run(CXX, "-I", INCLUDE, "-DFUSEDOPS_HOST", PROGRAMS / "first_call.cpp", "-lboost_context")
    if runs:
        output = run("./a.out")
        expect(not output, f"the call printed: {output}")


if __name__ == "__main__":
    main(sys.argv[1], runs="run" in sys.argv[2:])
