"""Each package is installed into an environment of its own, and runs there without the checkout."""

import os
import shutil
import site
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from .conftest import ROOT

#: One op and its gradient, on the default device.
SCRIPTS = {
    "pytorch": """
import torch, fusedops_torch as fo
x = torch.tensor([[3.0, 4.0]], device="cuda" if torch.cuda.is_available() else "cpu", requires_grad=True)
y = fo.swiglu(x)
y.sum().backward()
print("result", fo.__file__, f"{y.item():.3f} {x.grad[0, 1].item():.3f}")
""",
    "jax": """
import jax, jax.numpy as jnp, fusedops_jax as fo
y, dx = jax.jit(jax.value_and_grad(lambda x: fo.swiglu(x).sum()))(jnp.array([[3.0, 4.0]]))
print("result", fo.__file__, f"{y:.3f} {dx[0, 1]:.3f}")
""",
}
ANSWER = "11.431 2.858"  # 4 silu(3) and silu(3)
PACKAGES = {"pytorch": "fusedops_torch", "jax": "fusedops_jax"}
NO_COMPILERS = dict.fromkeys(["CXX", "CUDACXX"], "no-such-compiler")
# The frameworks and setuptools come from this Python, so that no test needs a network.
PIP_OPTIONS = ("--quiet", "--no-index", "--no-build-isolation", "--no-cache-dir", "--no-deps")


@pytest.fixture
def sources(sandbox):
    """The files that a clone would have, links included."""
    folder = sandbox.folder / "sources"
    ignored = shutil.ignore_patterns("__pycache__", "build", "*.egg-info")
    for part in ("include", "examples"):
        shutil.copytree(ROOT / part, folder / part, symlinks=True, ignore=ignored)
    shutil.copy(ROOT / "LICENSE", folder)
    return folder


def has_gpu():
    """As tests/run decides it. A machine may have the driver's tools and no GPU, or hide its GPUs."""
    if os.environ.get("CUDA_VISIBLE_DEVICES", "all")[:1] in ("", "-") or shutil.which("nvidia-smi") is None:
        return False
    return subprocess.run(["nvidia-smi", "--list-gpus"], capture_output=True, check=False).stdout.startswith(b"GPU")


def fresh_python(sandbox):
    sandbox.run(sys.executable, "-m", "venv", "--without-pip", "env")
    (packages,) = sandbox.folder.glob("env/lib/python*/site-packages")
    (packages / "frameworks.pth").write_text("\n".join(site.getsitepackages()))
    return str(sandbox.folder / "env" / "bin" / "python")


def check_run(sandbox, python, framework, **variables):
    output = sandbox.run(python, "-c", SCRIPTS[framework], XLA_PYTHON_CLIENT_PREALLOCATE="false", **variables)
    (line,) = (line for line in output.splitlines() if line.startswith("result "))  # GPU runtimes log around it
    _, file, answer = line.split(" ", 2)
    assert Path(file).is_relative_to(sandbox.folder / "env")
    assert answer == ANSWER
    return output


@pytest.mark.parametrize("framework", PACKAGES)
def test_installs_from_git_without_a_compiler_and_compiles_just_what_is_used(sandbox, sources, framework):
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
    for command in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message", "All"]):
        sandbox.run("git", "-C", sources, *identity, *command)
    python = fresh_python(sandbox)
    url = f"git+{sources.as_uri()}#subdirectory=examples/{framework}"
    sandbox.run(python, "-m", "pip", "install", *PIP_OPTIONS, url, **NO_COMPILERS)
    shutil.rmtree(sources)
    assert not sandbox.cache.exists()

    assert "compiling gated-silu-float32" in check_run(sandbox, python, framework)
    kernels = [name.split("@")[0] for name in sandbox.cached() if "@c++" not in name]
    assert kernels == ["gated-silu-float32", "gated_backward-silu-float32"]


@pytest.mark.parametrize("framework", PACKAGES)
def test_a_wheel_with_precompiled_ops_needs_no_compiler(sandbox, sources, framework):
    wanted = {"FUSEDOPS_BUILD_SWIGLU": "1", "FUSEDOPS_DTYPES": "float32"}
    if not has_gpu():
        wanted["FUSEDOPS_TARGETS"] = "host"
    sandbox.run(sys.executable, "-m", "pip", "wheel", *PIP_OPTIONS, sources / "examples" / framework, **wanted)
    shutil.rmtree(sources)
    (wheel,) = sandbox.folder.glob("*.whl")
    assert not wheel.name.endswith("-any.whl")
    with zipfile.ZipFile(wheel) as archive:
        folders = {name.split("/")[0] for name in archive.namelist()}
    assert {name for name in folders if not name.endswith(".dist-info")} == {PACKAGES[framework]}

    python = fresh_python(sandbox)
    sandbox.run(python, "-m", "pip", "install", *PIP_OPTIONS, wheel)
    assert "compiling" not in check_run(sandbox, python, framework, **NO_COMPILERS)
    assert not sandbox.cache.exists()
    assert "gated_backward-silu-float32" in sandbox.run(python, "-m", PACKAGES[framework], "list")


def test_a_misspelt_switch_stops_the_build(sandbox, sources):
    command = (sys.executable, "-m", "pip", "wheel", *PIP_OPTIONS, sources / "examples" / "pytorch")
    output = sandbox.run(*command, succeeds=False, FUSEDOPS_BUILD_RMSNORM="1", FUSEDOPS_TARGETS="host")
    assert "an op is 'rmsnorm', it must be 'rms_norm'" in output


def test_a_copy_stands_alone_under_another_name(sandbox):
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(ROOT / "examples" / "pytorch" / "fusedops_torch", sandbox.folder / "mine" / "ops", ignore=ignored)
    assert sandbox.run(sys.executable, "-m", "mine.ops", "--help").startswith("usage: python -m mine.ops ")
