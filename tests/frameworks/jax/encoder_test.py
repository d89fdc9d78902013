import runpy
from pathlib import Path

import fusedops_jax as fo
import numpy as np

# By its path, since the PyTorch example has the same name.
ENCODER = runpy.run_path(str(Path(fo.__file__).parent.parent / "encoder.py"))


def test_all_three_ways_learn_alike():
    curves = {
        name: np.array(ENCODER["train"](ops, ENCODER["SIZES"]["tiny"])[0]) for name, ops in ENCODER["WAYS"].items()
    }
    for curve in curves.values():
        assert curve[-5:].mean() < curve[0] / 4
    # Of the first loss: a few roundings to bfloat16, and one to e4m3.
    for name, share in (("fusedops", 4 * 2**-8), ("fp8", 2**-4)):
        np.testing.assert_allclose(curves[name], curves["jax"], rtol=0, atol=share * curves["jax"][0])
