"""Writes ml_dtypes_tables.hpp beside this file: what ml_dtypes makes of every float, and of every code."""

from pathlib import Path
from typing import TypeAlias

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

Bits: TypeAlias = NDArray[np.uint32]

FORMATS = {
    "e4m3": ml_dtypes.float8_e4m3fn,
    "e5m2": ml_dtypes.float8_e5m2,
    "e4m3_fnuz": ml_dtypes.float8_e4m3fnuz,
    "e5m2_fnuz": ml_dtypes.float8_e5m2fnuz,
    "e2m1": ml_dtypes.float4_e2m1fn,
    "e8m0": ml_dtypes.float8_e8m0fnu,
}

HEAD = """\
// Written by write_ml_dtypes_tables.py from ml_dtypes {version}. Do not edit.
//   <format>_values  the bits of the float that each code stands for
//   <format>_steps   where the code changes as a float's bits count up: those bits, and then the code as one more byte
#pragma once

#include <cstdint>

namespace fusedops_test::ml_dtypes {{

// clang-format off
"""
TAIL = """\
// clang-format on

}  // namespace fusedops_test::ml_dtypes
"""


def cast(bits: Bits, narrow: type) -> NDArray[np.uint8]:
    return bits.view(np.float32).astype(narrow).view(np.uint8)


def find_steps(narrow: type) -> Bits:
    """Neighbouring bf16 values are so close that at most one step lies between them, and bisection finds it."""
    marks = np.arange(1 << 16, dtype=np.uint32) << np.uint32(16)
    changes = cast(marks[:-1], narrow) != cast(marks[1:], narrow)
    before, after = marks[:-1][changes], marks[1:][changes]
    for _ in range(16):
        middle = before + (after - before) // np.uint32(2)
        has_changed = cast(middle, narrow) != cast(before, narrow)
        before, after = np.where(has_changed, before, middle), np.where(has_changed, middle, after)
    return np.concatenate([marks[:1], after])


def check_steps(steps: Bits, narrow: type) -> None:
    """The table must give the direct cast of every bf16 and fp16 value, and of a million floats."""
    halves = np.arange(1 << 16, dtype=np.uint16)
    floats = np.random.default_rng(0).integers(1 << 32, size=1 << 20, dtype=np.uint32).view(np.float32)
    for values in (halves.view(ml_dtypes.bfloat16), halves.view(np.float16), floats):
        step = np.searchsorted(steps, values.astype(np.float32).view(np.uint32), side="right") - 1
        if not np.array_equal(cast(steps, narrow)[step], values.astype(narrow).view(np.uint8)):
            raise SystemExit(f"the steps of {narrow.__name__} miss a cast from {values.dtype}")


def array(declaration: str, entries: list[str]) -> str:
    width = 116 // (len(entries[0]) + 2)
    lines = [f"    {', '.join(entries[first : first + width])},\n" for first in range(0, len(entries), width)]
    return f"inline constexpr {declaration}[] = {{\n{''.join(lines)}}};\n"


def tables(name: str, narrow: type) -> str:
    codes = np.arange(1 << ml_dtypes.finfo(narrow).bits, dtype=np.uint8)
    values = codes.view(narrow).astype(np.float32).view(np.uint32)
    steps = find_steps(narrow)
    check_steps(steps, narrow)
    entries = [f"0x{first:08X}{code:02X}" for first, code in zip(steps, cast(steps, narrow), strict=True)]
    decoded = array(f"std::uint32_t {name}_values", [f"0x{bits:08X}" for bits in values])
    return decoded + array(f"std::uint64_t {name}_steps", entries)


def main() -> None:
    with np.errstate(all="ignore"):
        body = "".join(tables(name, narrow) for name, narrow in FORMATS.items())
    Path(__file__).with_name("ml_dtypes_tables.hpp").write_text(
        HEAD.format(version=ml_dtypes.__version__) + body + TAIL
    )


if __name__ == "__main__":
    main()
