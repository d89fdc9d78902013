"""The example's attention block beside PyTorch's multi-head attention in float64."""

import torch
from library import Library, poisoned_like, run
from torch import Tensor
from torch.nn import functional

TOKENS, BATCH, HEADS, HEAD_SIZE = 70, 3, 2, 64
WIDTH = HEADS * HEAD_SIZE
#: Shapes, with the deviation of their random values.
PARAMETERS = {
    "norm_weight": ((WIDTH,), 1),
    "norm_bias": ((WIDTH,), 0.5),
    "in_weight": ((3 * WIDTH, WIDTH), 0.1),
    "in_bias": ((3 * WIDTH,), 0.5),
    "out_weight": ((WIDTH, WIDTH), 0.1),
    "out_bias": ((WIDTH,), 0.5),
}
#: Of the norm of a result. Four roundings to f16.
TOLERANCE = 4 * 2**-11


def in_pytorch_order(projection: Tensor) -> Tensor:
    """All queries first, then all keys, then all values."""
    return projection.unflatten(0, (HEADS, 3, HEAD_SIZE)).transpose(0, 1).flatten(0, 2)


def block(x: Tensor, p: dict[str, Tensor], lengths: Tensor) -> Tensor:
    normed = functional.layer_norm(x, [WIDTH], p["norm_weight"], p["norm_bias"])
    weights = {
        "in_proj_weight": in_pytorch_order(p["in_weight"]),
        "in_proj_bias": in_pytorch_order(p["in_bias"]),
        "out_proj.weight": p["out_weight"],
        "out_proj.bias": p["out_bias"],
    }
    is_padding = torch.arange(TOKENS) >= lengths[:, None]
    layer = torch.nn.MultiheadAttention(WIDTH, HEADS)
    return x + torch.func.functional_call(layer, weights, (normed, normed, normed, is_padding))[0]


def both_passes(library: Library) -> None:
    lengths = torch.tensor([TOKENS, 1, 41], dtype=torch.int32)
    x, dy = torch.randn(2, TOKENS, BATCH, WIDTH).half()
    p = {name: (deviation * torch.randn(shape)).half() for name, (shape, deviation) in PARAMETERS.items()}
    packed = torch.nn.utils.parameters_to_vector(p.values())
    y, dx, gradients = poisoned_like(x), poisoned_like(x), poisoned_like(packed)
    library.call("both_passes", TOKENS, BATCH, HEADS, lengths, x, packed, dy, y, dx, gradients)

    leaves = {name: tensor.double().requires_grad_() for name, tensor in {"x": x, **p}.items()}
    exact = block(leaves["x"], leaves, lengths)
    wanted = [exact.detach(), *torch.autograd.grad(exact, list(leaves.values()), dy.double())]
    results = [y, dx, *gradients.split([each.numel() for each in p.values()])]
    for name, got, want in zip(["y", *(f"d_{name}" for name in leaves)], results, wanted, strict=True):
        error = float((got.double().view_as(want) - want).norm() / want.norm())
        print(f"{name:14} relative error {error:.1e}")
        assert error <= TOLERANCE, name


if __name__ == "__main__":
    run(both_passes)
