import fusedops_jax as fo
import numpy as np
import pytest

from . import formulas
from .compare import BF16, F32, assert_matches, normal

ANGLES = np.arange(12)[:, None] * 0.5 ** np.arange(3)
COS, SIN = np.cos(ANGLES).astype(F32), np.sin(ANGLES).astype(F32)


def test_queries_and_keys_with_channels_that_stay():
    assert_matches(
        lambda q, k: fo.rope(q, k, COS, SIN),
        lambda *both: [formulas.rope(each, COS, SIN, np.arange(5)) for each in both],
        *(normal(BF16, 2, 5, 4, 9), normal(BF16, 2, 5, 2, 9)),
    )


@pytest.mark.parametrize(
    ("batch", "options", "positions"),
    [
        (2, {"positions": np.array([11, 0, 3, 3, 7]), "interleaved": True}, [11, 0, 3, 3, 7]),
        (2, {"positions": np.arange(10).reshape(2, 5)}, np.arange(10).reshape(2, 5)),
        (1, {"starts": np.array([0, 2, 2, 5], np.int32)}, [0, 1, 0, 1, 2]),
        (0, {}, np.arange(5)),
    ],
)
def test_one_tensor_at_given_positions(batch, options, positions):
    assert_matches(
        lambda q: fo.rope(q, None, COS, SIN, **options),
        lambda q: formulas.rope(q, COS, SIN, np.array(positions), options.get("interleaved", False)),
        normal(BF16, batch, 5, 3, 6),
    )
