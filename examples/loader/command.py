"""Precompiles fusedops' kernels, and lists or clears their cache."""

import argparse
import sys

from . import cache
from .precompile import Catalogue, Request, precompile
from .targets import BuildError
from .units import PREBUILT


def list_cache() -> None:
    for folder in (PREBUILT, cache.user_folder()):
        entries = cache.entries(folder)
        if entries or folder != PREBUILT:
            print(f"{len(entries)} in {folder}")
        for label, target, path in entries:
            print(f"  {target:8} {path.stat().st_size / 1024:7.0f} KiB  {label}")


def main(package: str, catalogue: Catalogue) -> None:
    parser = argparse.ArgumentParser(prog=f"python -m {package}", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    build = commands.add_parser("build", help="compile ops into the cache; it needs no GPU")
    build.add_argument("ops", nargs="+", metavar="OP", help=", ".join(catalogue.recipes))
    lists = {
        "target": "such as sm_80, sm_90a, gfx942 or host; by default this machine's NVIDIA GPUs",
        "dtype": "bfloat16 (the default), float16 or float32",
        "scaling": "modes for quantize (by default all), and for the norms' and activations' outputs",
    }
    for name, meaning in lists.items():
        build.add_argument(f"--{name}", nargs="+", action="extend", default=[], help=meaning)
    commands.add_parser("list", help="show what is compiled")
    commands.add_parser("clear", help="empty the cache; what came with the package stays")
    arguments = parser.parse_args()
    try:
        if arguments.command == "build":
            libraries = precompile(
                catalogue, Request(arguments.ops, arguments.target, arguments.dtype, arguments.scaling)
            )
            print(f"{len(libraries)} libraries are ready")
        elif arguments.command == "list":
            list_cache()
        else:
            print(f"deleted {cache.clear(cache.user_folder())} from {cache.user_folder()}")
    except (BuildError, ValueError, OSError) as error:
        sys.exit(str(error))
