"""renamed_copy_test.py BACKEND: a copy of the headers works under another path and namespace, with no -I for it."""

import shutil
import sys

from consumers import FIRST_CALL, outside_the_checkout
from toolchains import LIBRARY, PROGRAMS, compiler, expect, run

FLAGS = {"host": ["-lboost_context"], "cuda": ["-c"], "hip": ["-c", "--offload-arch=gfx942"]}


def main(backend: str) -> None:
    code = FIRST_CALL.replace("<fusedops/ops/norm/rms_norm.hpp>", '"third_party/kernels/ops/norm/rms_norm.hpp"')
    with outside_the_checkout() as folder:
        shutil.copytree(LIBRARY, folder / "third_party/kernels")
        shutil.copy(PROGRAMS / "shared_array.hpp", folder)
        source, output = folder / "main.cpp", folder / "output"
        source.write_text(code.replace("fo = fusedops", "fo = acme_ops"))
        start = compiler(backend, include=folder / "nothing")
        run(*start, "-DFUSEDOPS_NAMESPACE=acme_ops", source, *FLAGS[backend], "-o", output)
        symbols = run("nm", output)
        expect("acme_ops" in symbols and "fusedops" not in symbols, f"not every symbol has the new name:\n{symbols}")
        if backend == "host":
            run(output)


if __name__ == "__main__":
    main(sys.argv[1])
