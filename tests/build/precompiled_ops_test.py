"""precompiled_ops_test.py BACKEND: every op builds into the library, and leaves no kernel to the file that calls it.

On the host back end, each call also gives the bits that it gives without the library.
"""

import re
import sys

from consumers import Consumer, build_options, outside_the_checkout, precompilable_ops
from toolchains import PROGRAMS, ROOT, expect, expect_none, run

CODE = (PROGRAMS / "precompiled_calls.cpp").read_text()
LIST_KERNELS = re.compile(r"write_(table|buckets)_kernel")  # those of make_tensor_list


def main(backend: str) -> None:
    options = build_options(*precompilable_ops()) | {"FUSEDOPS_DTYPES": "bf16;e4m3", "FUSEDOPS_HEAD_SIZES": "64"}
    with outside_the_checkout() as folder:
        consumer = Consumer(folder, backend, WAY="subdirectory", FROM=ROOT, **options)
        consumer.build(CODE, LIBRARY="precompiled")
        expect_none([f"the project compiled {name}" for name in consumer.kernels() if not LIST_KERNELS.search(name)])

        declarations = "".join(path.read_text() for path in consumer.folder.rglob("fusedops/precompiled/*.hpp"))
        declared = set(re.findall(r"extern template \S+ (\w+)", declarations))
        borrowed = consumer.borrowed_calls()
        expect(declared and borrowed == declared, f"declared or called, but not both: {borrowed ^ declared}")

        if backend == "host":
            results = run(consumer.program).splitlines()
            expect(results, "the program made no call")
            expect_none([f"{op} wrote nothing" for op, before, after in map(str.split, results) if before == after])
            consumer.build(CODE, LIBRARY="host", **dict.fromkeys(build_options(*precompilable_ops()), "OFF"))
            expect(not consumer.borrowed_calls(), "the headers alone leave calls to the linker")
            alone = run(consumer.program).splitlines()
            expect_none(
                [f"{ours} and not {theirs}" for ours, theirs in zip(results, alone, strict=True) if ours != theirs]
            )


if __name__ == "__main__":
    main(sys.argv[1])
