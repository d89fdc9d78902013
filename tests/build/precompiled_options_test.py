"""precompiled_options_test.py [instantiate]: bad options get a clear error, and good ones declare only real calls.

`instantiate` also passes every call, in every dtype, through the compiler's front end.
"""

import re
import sys
from pathlib import Path

from consumers import build_options, configure_command, expect_refusal, precompilable_headers, precompilable_ops
from toolchains import ROOT, expect, run, syntax_checker, write_source

REFUSALS: list[tuple[dict[str, str], str]] = [
    (build_options("rmsnorm"), "FUSEDOPS_BUILD_RMSNORM names no op that can be precompiled"),
    ({"FUSEDOPS_DTYPES": "bf16;half"}, "FUSEDOPS_DTYPES has 'half'"),
    ({"FUSEDOPS_DTYPES": "bf16,f16"}, "It must be a list, with semicolons, of float, f16, bf16, e4m3"),
    ({"FUSEDOPS_HEAD_SIZES": "64;100"}, "FUSEDOPS_HEAD_SIZES has '100'"),
    ({"FUSEDOPS_HEAD_SIZES": "264"}, "FUSEDOPS_HEAD_SIZES has '264'"),
    (build_options("rope") | {"FUSEDOPS_BACKEND": ""}, "set FUSEDOPS_BACKEND to cuda, hip or host"),
    (build_options("rope") | {"FUSEDOPS_BACKEND": "metal"}, "it must be host, cuda or hip"),
    (build_options("rope") | {"FUSEDOPS_DTYPES": "e4m3"}, "FUSEDOPS_BUILD_ROPE needs float, f16 or bf16"),
    (build_options("gemm") | {"FUSEDOPS_DTYPES": "float"}, "FUSEDOPS_BUILD_GEMM needs f16 or bf16"),
    (build_options("quantize"), "FUSEDOPS_BUILD_QUANTIZE needs an FP8 dtype"),
    (build_options("attention") | {"FUSEDOPS_HEAD_SIZES": ""}, "FUSEDOPS_BUILD_ATTENTION needs a size"),
]


def configuring(settings: dict[str, str]) -> list[str | Path]:
    """Forgets the options of the last run, but not the compiler, which takes the longest to find."""
    start, *rest = configure_command(ROOT, Path("build"), **{"FUSEDOPS_BACKEND": "host"} | settings)
    return [start, "-UFUSEDOPS_*", *rest]


def main(instantiates: bool) -> None:
    for settings, message in REFUSALS:
        expect_refusal(configuring(settings), message)

    dtypes = "float;f16;bf16;e4m3;e5m2;e4m3_fnuz;e5m2_fnuz"
    run(*configuring(build_options(*precompilable_ops()) | {"FUSEDOPS_DTYPES": dtypes}))
    generated = Path("build/precompiled/include")
    written = {path.name: path.read_text() for path in generated.rglob("*.hpp")}
    headers = precompilable_headers()
    expect(set(written) == {header.name for header in headers}, "the table and the op headers name different ops")
    for name, text in written.items():
        expect(re.search(r"^extern template status", text, re.MULTILINE), f"{name} declares nothing")
    run(*syntax_checker("host"), "-DFUSEDOPS_PRECOMPILED", "-I", generated, write_source("all.cpp", [*headers]))

    if instantiates:
        for header in headers:
            units = [unit for unit in generated.parent.glob("*.cpp") if f"/{header.name}>" in unit.read_text()]
            expect(units, f"no source instantiates {header.name}")
            run(*syntax_checker("host"), write_source("units.cpp", [*units]))

    manual = (ROOT / "docs/installing.md").read_text()
    for op in precompilable_ops():
        expect(f"`{op}`" in manual, f"docs/installing.md does not list {op}")


if __name__ == "__main__":
    main(instantiates="instantiate" in sys.argv[1:])
