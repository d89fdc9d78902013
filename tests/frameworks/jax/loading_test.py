"""When libraries are compiled and loaded."""

import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import fusedops_jax as fo
import jax
import pytest
from fusedops_jax import _bridge
from fusedops_jax._loader import units

from .compare import BF16, F32, normal

#: Prints each eps's first result, and how many programs came from JAX's persistent cache.
SHARDED_NORMS = """
import sys, jax, numpy as np, fusedops_jax as fo
hits = []
jax.monitoring.register_event_listener(lambda event, **_: hits.append(event.endswith("/cache_hits")))
mesh = jax.sharding.Mesh(jax.devices(), ("x",))
x = jax.device_put(np.ones((jax.device_count(), 4), np.float32), jax.NamedSharding(mesh, jax.P("x")))
for eps in sys.argv[1:]:
    print(round(float(np.asarray(jax.jit(lambda x: fo.rms_norm(x, eps=float(eps)))(x))[0, 0]), 3), end=" ")
print(sum(hits))
"""


@pytest.mark.parametrize(
    ("capability", "target"), [("8.0", "sm_80"), ("9.0", "sm_90a"), ("12.0", "sm_120"), ("gfx942:xnack-", "gfx942")]
)
def test_a_gpu_names_its_target(capability, target):
    assert _bridge.target_of(SimpleNamespace(platform="gpu", compute_capability=capability)) == target


def test_tracing_compiles_nothing(monkeypatch):
    monkeypatch.setattr(units, "load", lambda unit, _: pytest.fail(f"{unit.label} was loaded"))
    gradient = jax.vmap(jax.grad(lambda x: fo.layer_norm(x).astype(F32).sum()))
    assert jax.eval_shape(gradient, normal(BF16, 2, 3, 5)).shape == (2, 3, 5)


def test_one_device_needs_no_partitioning():
    program = jax.jit(fo.rms_norm).lower(normal(F32, 2, 5)).as_text()
    assert "custom_call @fusedops_jax" in program and "Partitioning" not in program


def test_the_persistent_cache_finds_a_program_of_another_process_and_tells_options_apart(tmp_path):
    environment = os.environ | {
        "PYTHONPATH": str(Path(fo.__file__).parent.parent),
        "JAX_NUM_CPU_DEVICES": "2",
        "JAX_COMPILATION_CACHE_DIR": str(tmp_path),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        "JAX_REMOVE_CUSTOM_PARTITIONING_PTR_FROM_CACHE_KEY": "1",
    }

    def run(*arguments):
        command = [sys.executable, "-c", SHARDED_NORMS, *arguments]
        return subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True).stdout.split()

    assert run("3") == ["0.5", "0"]
    assert run("3", "15") == ["0.5", "0.25", "1"]
