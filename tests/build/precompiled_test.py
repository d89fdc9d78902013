"""precompiled_test.py BACKEND [run]: with an installed fusedops::precompiled, the first call compiles no kernel."""

import re
import sys

from consumers import Consumer, build_options, for_targets, install, outside_the_checkout
from toolchains import expect, run


def main(backend: str, runs: bool) -> None:
    targets = for_targets(backend, "native" if runs else "")
    # The back end is left to follow from the targets. Without optimization the library builds sooner.
    options = build_options("rms_norm") | {"FUSEDOPS_DTYPES": "float", "CMAKE_BUILD_TYPE": "None"}
    with outside_the_checkout() as folder:
        prefix = install(folder, **options, **targets)
        consumer = Consumer(folder, backend, WAY="package", LIBRARY="precompiled", CMAKE_PREFIX_PATH=prefix, **targets)
        consumer.build()
        expect(not consumer.kernels(), f"the project compiled {consumer.kernels()}")
        expect(consumer.borrowed_calls() == {"rms_norm"}, f"the project links to {consumer.borrowed_calls()}")
        exported = run("nm", "--dynamic", "--demangle", consumer.folder / "libextension.so")
        expect(not re.search(r"run_kernel|::rms_norm<", exported), f"another copy could take these over:\n{exported}")
        if backend == "hip":  # its host and device passes instantiate apart, and the linker sees only the first
            (library,) = prefix.rglob("libfusedops_precompiled.a")
            expect(re.search(rb"run_kernel\w+\.kd", library.read_bytes()), "the library has no device code")
        if runs:
            run(consumer.program)


if __name__ == "__main__":
    main(sys.argv[1], runs="run" in sys.argv[2:])
