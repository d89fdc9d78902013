import runpy
from pathlib import Path

import torch

# By its path, because the JAX example has the same name.
SCRIPT = Path(__file__).parents[3] / "examples" / "pytorch" / "encoder.py"


def test_the_three_ways_learn_alike(device):
    encoder = runpy.run_path(str(SCRIPT))
    stock, fused, fp8 = (
        torch.tensor(encoder["train"](ops, encoder["SIZES"]["tiny"], device)[0]) for ops in encoder["WAYS"].values()
    )
    for curve in (stock, fused, fp8):
        assert curve[-5:].mean() < 0.5 * curve[0]
    # A rounding of bfloat16 for each of the layer's four products, and one rounding of e4m3.
    torch.testing.assert_close(fused, stock, rtol=4 * 2**-8, atol=0)
    torch.testing.assert_close(fp8, stock, rtol=2**-4, atol=0)
    assert not torch.equal(fp8, fused)
