"""precompiled_fallback_test.py BACKEND: a file compiles its own kernels exactly when the library's do not fit it."""

import sys
from dataclasses import dataclass

from consumers import (
    FIRST_CALL,
    LANGUAGES,
    Consumer,
    build_options,
    configure_command,
    expect_refusal,
    for_targets,
    install,
    outside_the_checkout,
)
from toolchains import HIPFLAGS, ROOT, expect, run


@dataclass(frozen=True)
class Case:
    what: str
    fits: bool = False
    code: str = FIRST_CALL
    flags: str = ""
    targets: str = ""
    standard: int = 17


OTHER_CALLS = """
#include <fusedops/ops/norm/rms_norm.hpp>
#include <fusedops/ops/softmax/softmax.hpp>
int main() {
  const fusedops::context ctx;
  const fusedops::matrix_view<fusedops::f16> empty{nullptr, 0, 8, 8};
  return rms_norm(ctx, empty, fusedops::none, empty).ok() && softmax(ctx, empty, empty).ok() ? 0 : 1;
}
"""
LIBRARY_TARGETS = {"host": "", "cuda": "80;90a", "hip": "gfx90a;gfx942"}
GENCODES = [f"-gencode=arch=compute_{target},code=sm_{target}" for target in (80, 90)]
COMMON = [
    Case("the same call", fits=True),
    Case("C++20", fits=True, standard=20),
    Case("another width policy", code=FIRST_CALL.replace("fo::rms_norm(", "fo::rms_norm<fo::fixed_width<4096>>(")),
    Case("a dtype and an op that were left out", code=OTHER_CALLS),
    Case("another namespace", code=FIRST_CALL.replace("= fusedops", "= acme"), flags="-DFUSEDOPS_NAMESPACE=acme"),
]
CASES = {
    "host": [
        Case("another target", flags="-DFUSEDOPS_HOST_TARGET=gfx90a"),
        Case("AddressSanitizer", flags="-fsanitize=address"),
    ],
    "cuda": [
        Case("the same targets, spelt otherwise", fits=True, targets="90a-real;80-real"),
        Case("fewer targets", targets="90a"),
        Case("sm_90 for sm_90a", targets="80;90"),
        Case("a further target by a flag", flags="-gencode=arch=compute_89,code=sm_89"),
        Case("a default stream for each thread", flags="--default-stream=per-thread"),
        Case("targets by flags alone", targets="OFF", flags=" ".join(GENCODES)),
    ],
    "hip": [
        Case("fewer targets", fits=True, targets="gfx942"),
        Case("a further target", targets="gfx942;gfx950"),
        Case("a default stream for each thread", flags="-fgpu-default-stream=per-thread"),
    ],
}


def main(backend: str) -> None:
    language, library_targets = LANGUAGES[backend], LIBRARY_TARGETS[backend]
    options = build_options("rms_norm") | {"FUSEDOPS_DTYPES": "float"} | for_targets(backend, library_targets)
    with outside_the_checkout() as folder:
        if backend == "cuda":
            unnamed = configure_command(ROOT, folder / "unnamed", **options | for_targets(backend, "OFF"))
            expect_refusal(unnamed, "To precompile, it must name the targets")
        prefix = install(folder, **options)
        consumer = Consumer(folder, backend, WAY="package", LIBRARY="precompiled", CMAKE_PREFIX_PATH=prefix)
        for case in COMMON + CASES[backend]:
            settings = for_targets(backend, case.targets or library_targets)
            settings[f"CMAKE_{language}_FLAGS"] = " ".join([*(HIPFLAGS if backend == "hip" else []), case.flags])
            settings[f"CMAKE_{language}_STANDARD"] = str(case.standard)
            consumer.build(case.code, **settings)
            borrows, compiles = bool(consumer.borrowed_calls()), bool(consumer.kernels())
            expect(borrows == case.fits and compiles != case.fits, f"{case.what}: {borrows=}, {compiles=}")
            if backend == "host":
                run("env", "ASAN_OPTIONS=detect_leaks=0", consumer.program)  # it never frees its arrays


if __name__ == "__main__":
    main(sys.argv[1])
