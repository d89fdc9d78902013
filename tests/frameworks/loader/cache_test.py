"""The cache, as several processes meet it."""

import os
import signal
import sys
import time

import pytest

USE = """
from loader.units import Unit, load
print("answer", load(Unit("probe", 'extern "C" [[gnu::visibility("default")]] int f() { return 42; }'), "c++").f())
"""
COMMAND = """
from loader.command import main
from loader.precompile import Catalogue
from loader.recipes import RECIPES
main("package", Catalogue(RECIPES, "int64"))
"""


def compiler_that(loader, first):
    """A wrapper around the real compiler."""
    script = loader.folder / "compiler"
    script.write_text(f'#!/bin/sh\n{first}\nexec {os.environ.get("CXX", "c++")} "$@"\n')
    script.chmod(0o755)
    return str(script)


def wait_for(path):
    deadline = time.monotonic() + 120
    while not path.exists():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_says_that_it_compiles_and_then_needs_no_compiler(loader):
    first = loader.python(USE)
    assert "compiling probe for c++" in first
    assert "answer 42" in first
    assert loader.python(USE, CXX="no-such-compiler") == "answer 42\n"


def test_can_be_quiet(loader):
    assert loader.python(USE, FUSEDOPS_QUIET="1") == "answer 42\n"


def test_headers_and_flags_are_in_the_key_and_the_place_is_not(loader):
    loader.python(USE)
    assert "compiling" in loader.python(USE, FUSEDOPS_HOST_FLAGS="-DOTHER")
    (loader.folder / "moved").mkdir()
    moved = (loader.folder / "loader").rename(loader.folder / "moved" / "loader")
    assert "compiling" not in loader.python(USE, PYTHONPATH=str(moved.parent))
    for header in ("include/fusedops/core/views.hpp", "glue/call.hpp"):
        with (moved / header).open("a") as file:
            file.write("\n")
        assert "compiling" in loader.python(USE, PYTHONPATH=str(moved.parent))
    assert len(loader.cached()) == 4


def test_ranks_that_start_at_once_compile_once(loader):
    slow = compiler_that(loader, "echo >>runs; sleep 1")
    ranks = [loader.start(sys.executable, "-c", USE, CXX=slow) for _ in range(6)]
    assert all("answer 42" in loader.finish(rank) for rank in ranks)
    assert (loader.folder / "runs").read_text() == "\n"
    assert len(loader.cached()) == 1


def test_ranks_on_a_file_system_without_locks_all_succeed(loader):
    no_locks = "import fcntl\ndef refuse(*_): raise OSError(38, 'no locks')\nfcntl.flock = refuse\n"
    ranks = [loader.start(sys.executable, "-c", no_locks + USE) for _ in range(4)]
    assert all("answer 42" in loader.finish(rank) for rank in ranks)
    assert len(loader.cached()) == 1


@pytest.mark.parametrize("compiler_survives", [False, True])
def test_a_killed_build_leaves_nothing_that_loads_or_blocks(loader, compiler_survives):
    half_written = 'for word; do [ "$last" = -o ] && echo junk >"$word"; last=$word; done; touch started; sleep 100'
    victim = loader.start(sys.executable, "-c", USE, CXX=compiler_that(loader, half_written))
    try:
        wait_for(loader.folder / "started")
        assert not any(name.endswith(".so") for name in loader.cached())
        waiting = loader.start(sys.executable, "-c", USE)
        (os.kill if compiler_survives else os.killpg)(victim.pid, signal.SIGKILL)
        assert "answer 42" in loader.finish(waiting)
        assert len(loader.cached()) == 1
    finally:
        os.killpg(victim.pid, signal.SIGKILL)
        victim.communicate()


def test_a_failed_build_shows_the_compilers_words_and_stores_nothing(loader):
    output = loader.python(USE, succeeds=False, CXX=compiler_that(loader, "echo out of ink; exit 1"))
    assert "compiling probe for c++ failed" in output
    assert "out of ink" in output
    assert loader.cached() == []


def test_a_damaged_library_and_an_unusable_folder_are_named(loader):
    loader.python(USE)
    (library,) = loader.cache.iterdir()
    library.write_text("junk")
    assert f"Delete {library}" in loader.python(USE, succeeds=False)
    assert "FUSEDOPS_CACHE_DIR" in loader.python(USE, succeeds=False, FUSEDOPS_CACHE_DIR=str(library / "below"))


@pytest.mark.parametrize(
    ("target", "program", "variable"),
    [("host", "c++", "CXX"), ("sm_80", "nvcc", "CUDACXX"), ("gfx942", "hipcc", "HIPCXX")],
)
def test_a_missing_compiler_is_one_clear_line(loader, target, program, variable):
    nowhere = dict.fromkeys(["PATH", "CUDA_HOME", "ROCM_PATH"], str(loader.folder))
    for setting, problem in (("", f"{program} is not on PATH"), ("gone", f"{variable} names gone")):
        output = loader.python(
            COMMAND, "build", "rope", "--target", target, succeeds=False, **nowhere, **{variable: setting}
        )
        (line,) = output.splitlines()
        assert problem in line
        assert f"set {variable}" in line


def test_list_and_clear_touch_only_libraries(loader):
    loader.python(USE)
    (library,) = loader.cache.iterdir()
    (loader.cache / f"{library.stem}.draft-left").mkdir()
    for name in ("notes.txt", "theirs.so"):
        (loader.cache / name).write_text("keep")
    listing = loader.python(COMMAND, "list").splitlines()
    assert listing[0] == f"1 in {loader.cache}"
    assert listing[1].split()[::3] == ["c++", "probe"]
    assert "deleted 1" in loader.python(COMMAND, "clear")
    assert loader.cached() == ["notes.txt", "theirs.so"]
    assert "compiling" in loader.python(USE)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("rope rms_nrom --target host", "an op is 'rms_nrom', it must be 'rms_norm'"),
        ("rope --target h100", "'h100' is no target"),
        ("rope --target host --dtype bf16", "a dtype is 'bf16'"),
        ("quantize --target host --scaling mx", "a scaling mode is 'mx'"),
        ("attention --target host --dtype float32", "attention has no form in float32"),
        ("rope", "name the targets"),
    ],
)
def test_a_bad_request_compiles_nothing(loader, arguments, message):
    assert message in loader.python(COMMAND, "build", *arguments.split(), succeeds=False, PATH=str(loader.folder))
    assert not loader.cache.exists()


@pytest.mark.parametrize(("target", "compiler"), [("sm_80", "CUDACXX"), ("gfx942", "HIPCXX")])
def test_precompiles_for_a_gpu_that_is_not_there(loader, target, compiler):
    if compiler not in os.environ:
        pytest.skip(f"{compiler} is not set")
    flags = os.environ.get("HIPFLAGS", "")
    output = loader.python(
        COMMAND, "build", "swiglu", "--target", target, CUDA_VISIBLE_DEVICES="", FUSEDOPS_HIP_FLAGS=flags
    )
    assert "2 libraries are ready" in output
    assert all(target.encode() in library.read_bytes() for library in loader.cache.iterdir())
    assert [name.split("@")[1].split("-")[0] for name in loader.cached()] == [target] * 2
