"""consumer_test.py BACKEND WAY: a CMake project gets all that it needs from one target, however it gets the library."""

import shutil
import sys
from pathlib import Path

from consumers import Consumer, configure_command, copy_of_sources, install, outside_the_checkout
from toolchains import ROOT, expect, run


def subdirectory(_: Path) -> dict[str, object]:
    return {"WAY": "subdirectory", "FROM": ROOT}


def fetch(folder: Path) -> dict[str, object]:
    repository = copy_of_sources(folder)
    git = ["git", "-C", str(repository), "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    run(*git, "init", "--initial-branch=release")
    run(*git, "add", ".")
    run(*git, "commit", "--no-gpg-sign", "--message=Release")
    return {"WAY": "fetch", "FROM": repository.as_uri()}


def package(folder: Path) -> dict[str, object]:
    return {"WAY": "package", "CMAKE_PREFIX_PATH": install(folder)}


def archive(folder: Path) -> dict[str, object]:
    build = folder / "library"
    run(*configure_command(ROOT, build))
    run("cmake", "--build", build, "--target", "package")
    (packed,) = build.glob("fusedops-*.tar.gz")
    shutil.unpack_archive(packed, folder)
    shutil.rmtree(build)
    return {"WAY": "package", "CMAKE_PREFIX_PATH": folder / packed.name.removesuffix(".tar.gz")}


WAYS = {way.__name__: way for way in (subdirectory, fetch, package, archive)}


def main(backend: str, way: str) -> None:
    with outside_the_checkout() as folder:
        consumer = Consumer(folder, backend, LIBRARY="host" if backend == "host" else "fusedops", **WAYS[way](folder))
        consumer.build()
        expect(consumer.kernels(), "the project compiled no kernel")
        if backend == "host":
            run(consumer.program)
        run("cmake", "--install", consumer.folder, "--prefix", folder / "user")
        expect(not (folder / "user").exists(), "installing the user's project installs fusedops too")


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2])
