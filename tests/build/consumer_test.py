"""consumer_test.py BACKEND: a CMake project gets all that it needs from add_subdirectory and one target."""

import sys

from toolchains import HERE, run


def main(backend: str) -> None:
    run("cmake", "--fresh", "-S", HERE / "consumer", "-B", ".", "-G", "Ninja", f"-DBACKEND={backend}")
    run("cmake", "--build", ".")
    if backend == "host":
        run("./first_call")


if __name__ == "__main__":
    main(sys.argv[1])
