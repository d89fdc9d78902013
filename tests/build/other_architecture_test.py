"""On a GPU for which the program holds no code, a call returns `unsupported_device` and writes nothing."""

from toolchains import PROGRAMS, compiler, run


def main() -> None:
    # Machine code without PTX runs only on its own major version.
    capabilities = run("nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader").split()
    other = 90 if any(capability.startswith("8.") for capability in capabilities) else 80
    run(*compiler("cuda"), f"-gencode=arch=compute_{other},code=sm_{other}", PROGRAMS / "other_architecture.cpp")
    print(run("./a.out"))


if __name__ == "__main__":
    main()
