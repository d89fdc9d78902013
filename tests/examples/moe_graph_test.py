"""Replays one graph of the example's MoE layer on several inputs, and compares each result with float64 autograd."""

import argparse
import subprocess
import sys

import torch
from twin import mixture_of_experts

EXPERTS = 256
AUX_LOSS = 0.01
#: Relative, in norm. Up to six roundings to bf16 of 2^-9 each lie between the inputs and a gradient.
TOLERANCE = 0.015
#: Two logits this close may be ranked either way in fp32.
NEAR_TIE = 1e-3


def random(*shape: int, deviation: float = 1) -> torch.Tensor:
    return (torch.randn(*shape) * deviation).bfloat16()


def draw_tokens(count: int, router: torch.Tensor, top_k: int, shared: float) -> torch.Tensor:
    """The more the tokens have in common, the fewer experts get them."""
    x = (random(2 * count, router.shape[1]) + shared * random(router.shape[1])) / (1 + shared**2) ** 0.5
    best = (x.double() @ router.double().t()).topk(top_k + 1).values
    return x[best[:, -2] - best[:, -1] > NEAR_TIE][:count]


def expected(weights: list[torch.Tensor], x: torch.Tensor, dy: torch.Tensor, top_k: int) -> dict[str, torch.Tensor]:
    x, router, up, down = leaves = [tensor.double().requires_grad_() for tensor in (x, *weights)]
    y, balance, sizes = mixture_of_experts(x, router, up, down, (x @ router.t()).topk(top_k).indices)
    gradients = torch.autograd.grad((y * dy).sum() + AUX_LOSS * balance, leaves)
    results = [sizes, AUX_LOSS * balance.detach().view(1), y.detach(), *gradients]
    return dict(zip(("group_sizes", "aux_loss", "y", "dx", "d_router", "d_up", "d_down"), results, strict=True))


def largest_error(got: torch.Tensor, want: torch.Tensor) -> float:
    """Of any token or expert. Where a result should be zero, it must be exactly that."""
    got, want = got.double().view(len(want), -1), want.reshape(len(want), -1)
    distance = (got - want).norm(dim=1)
    return float(torch.where(distance == 0, 0, distance / want.norm(dim=1)).max())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program")
    for name, default in {"tokens": 2000, "width": 256, "hidden": 136, "top-k": 8}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    program, tokens, width, hidden, top_k = vars(parser.parse_args()).values()

    torch.manual_seed(0)
    shapes = [(EXPERTS, width), (EXPERTS, 2 * hidden, width), (EXPERTS, width, hidden)]
    weights = [random(*shape, deviation=shape[-1] ** -0.5) for shape in shapes]
    replays = [(draw_tokens(tokens, weights[0], top_k, shared), random(tokens, width)) for shared in (0, 3, 0.5)]
    inputs = torch.cat([tensor.flatten() for tensor in (*weights, *(tensor for pair in replays for tensor in pair))])
    buffer = bytearray(2 * len(inputs))
    torch.frombuffer(buffer, dtype=torch.bfloat16).copy_(inputs)
    command = [program, *map(str, (tokens, width, hidden, EXPERTS, top_k, len(replays)))]
    run = subprocess.run(command, input=buffer, stdout=subprocess.PIPE, check=False)
    if run.returncode != 0:
        sys.exit(f"failed with status {run.returncode}: {run.stdout[-300:]!r}")

    output, offset, failed, empty_experts = bytearray(run.stdout), 0, False, []
    for x, dy in replays:
        want = expected(weights, x, dy, top_k)
        errors = {}
        for name, value in want.items():
            dtype = {"group_sizes": torch.int32, "y": torch.bfloat16, "dx": torch.bfloat16}.get(name, torch.float32)
            got = torch.frombuffer(output, dtype=dtype, count=value.numel(), offset=offset)
            offset += got.nbytes
            # A row of the router's gradient is a short sum whose terms may cancel, so it is judged as a whole.
            errors[name] = largest_error(got, value.double()[None] if name == "d_router" else value.double())
            failed |= not errors[name] <= {"group_sizes": 0, "aux_loss": 1e-5}.get(name, TOLERANCE)
        sizes = want["group_sizes"]
        empty_experts.append(int((sizes == 0).sum()))
        print(f"{empty_experts[-1]:3} empty experts, up to {int(sizes.max()):4} rows; errors:", end=" ")
        print(", ".join(f"{name} {error:.2g}" for name, error in errors.items()))
    if failed or offset != len(output):
        sys.exit("failed: a result is wrong")
    if empty_experts[1] <= max(empty_experts[0], empty_experts[2]):
        sys.exit("failed: the inputs were meant to leave experts empty, and then use them again")


if __name__ == "__main__":
    main()
