import os

import jax
import pytest

from . import compare

# PyTorch's tests may be using the same GPU.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
jax.config.update("jax_num_cpu_devices", 4)
jax.config.update("jax_use_shardy_partitioner", True)


@pytest.fixture(autouse=True)
def seed():
    compare.RANDOM.seed(0)
