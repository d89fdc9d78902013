"""Times a norm's first use in a new process, in PyTorch and in JAX, with an empty kernel cache and with a full one.

It runs on each framework's default device. Starting the framework and importing the package do not count.
"""

import os
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"

#: Each starts its framework with an op of that one's own, and defines both passes of ours.
SETUPS = {
    "torch": """
import torch, fusedops_torch as fo
device = "cuda" if torch.cuda.is_available() else "cpu"
x, w = (torch.ones(shape, dtype=torch.bfloat16, device=device, requires_grad=True) for shape in ((8, 1024), 1024))
def both(norm): return torch.autograd.grad(norm(x, w).sum(), w)[0].cpu()
both(torch.mul)
def forward(): fo.rms_norm(x, w).cpu()
def backward(): both(fo.rms_norm)
""",
    "jax": """
import jax, jax.numpy as jnp, fusedops_jax as fo
device = jax.default_backend()
x, w = jnp.ones((8, 1024), jnp.bfloat16), jnp.ones(1024, jnp.bfloat16)
def both(norm): return jax.jit(lambda x, w: jax.vjp(norm, x, w)[1](x))(x, w)[1].block_until_ready()
both(jnp.multiply)
def forward(): jax.jit(fo.rms_norm)(x, w).block_until_ready()
def backward(): both(fo.rms_norm)
""",
}
TIMING = """
import timeit
print(f"{device}: forward {timeit.timeit(forward, number=1):.3f} s, backward {timeit.timeit(backward, number=1):.3f} s")
"""


def main() -> None:
    frameworks = [name for name in SETUPS if find_spec(name)]
    if not frameworks:
        sys.exit("this Python has neither PyTorch nor JAX")
    path = os.pathsep.join([str(EXAMPLES / "pytorch"), str(EXAMPLES / "jax"), os.environ.get("PYTHONPATH", "")])
    for framework in frameworks:
        with tempfile.TemporaryDirectory() as cache:
            variables = {**os.environ, "PYTHONPATH": path, "FUSEDOPS_CACHE_DIR": cache, "FUSEDOPS_QUIET": "1"}
            for state in ("empty", "full"):
                print(f"{framework}, {state} cache, ", end="", flush=True)
                subprocess.run([sys.executable, "-c", SETUPS[framework] + TIMING], env=variables, check=True)


if __name__ == "__main__":
    main()
